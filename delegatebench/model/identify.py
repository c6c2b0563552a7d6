"""Naming the files that people mistake for a .tflite model."""

import re

_CONVERT = "Convert it to .tflite first."
_FIRST_BYTES = [
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the model."),
    (rb"\x08\x01\x12", "a TensorFlow SavedModel", _CONVERT),
    (rb"\x08[\x03-\x0f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", _CONVERT),
    (rb"\x89HDF", "a Keras HDF5 model", _CONVERT),
    (rb"GGUF", "a GGUF model", _CONVERT),
    (rb"....ET\d\d", "an ExecuTorch program", "Convert the original model to .tflite."),
    (rb"PK\x03\x04", "a zip archive with no .tflite in it", "Keras and PyTorch files need converting."),
    (rb"\x1f\x8b", "a gzip archive", "Decompress it first."),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page", "Download the raw file, not the page that shows it."),
]


def describe_other_file(head: bytes) -> str:
    for pattern, kind, advice in _FIRST_BYTES:
        if re.match(pattern, head, re.DOTALL):
            return f"this is {kind}, not a TFLite model. {advice}"
    return 'this is not a TFLite model: bytes 4 to 7 are not the identifier "TFL3".'
