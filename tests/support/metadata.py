"""TFLITE_METADATA and packed files, for a model that a test has built."""

import io
import zipfile
from dataclasses import replace

import flatbuffers
import numpy as np

from delegatebench.model.reader import read_bytes
from delegatebench.model.writer import serialize


def image(mean, std):
    return {3: {0: np.int8(2), 1: {}}, 4: [{0: np.int8(1), 1: {0: np.float32(mean), 1: np.float32(std)}}]}


def sound(rate):
    return {3: {0: np.int8(4), 1: {0: np.uint32(rate)}}}


def values_in(low, high):
    return {5: {0: np.float32([high]), 1: np.float32([low])}}


def labelled(file):
    return {6: [{0: file, 2: np.int8(2)}]}


def described(model, inputs=None, outputs=None, files=None):
    """Tables are written as their fields by number. Without `inputs` and `outputs`, only files are packed."""
    if inputs or outputs:
        builder = flatbuffers.Builder()
        builder.Finish(
            _written(builder, {0: "Toy", 2: "v1", 3: [{2: inputs or [], 3: outputs or []}]}), b"M001"
        )
        model = replace(model, metadata={"TFLITE_METADATA": memoryview(bytes(builder.Output()))})
    content = io.BytesIO(serialize(model))
    if files:
        with zipfile.ZipFile(content, "a") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return read_bytes(content.getvalue(), model.source.label)


def _written(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {n: _written(builder, item) for n, item in value.items() if not isinstance(item, np.generic)}
    builder.StartObject(max(value, default=-1) + 1)
    for number, item in value.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        else:
            (builder.PrependInt8Slot if item.itemsize == 1 else builder.PrependUint32Slot)(
                number, int(item), 0
            )
    return builder.EndObject()
