import zipfile

import pytest

import delegatebench as db
from delegatebench.model.samples import tiny_cnn
from delegatebench.model.writer import save_model, serialize
from tests.support.cli import cli, saved


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\x08\x07\x12\x07pytorch\x1a\x031.9", "an ONNX model"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"abc", "not a TFLite model"),
        (serialize(tiny_cnn(quantized=True))[:5000], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("command", ["run", "inspect"])
def test_another_kind_of_file_is_one_line_and_exit_2(tmp_path, command, content, cause):
    (tmp_path / "model.tflite").write_bytes(content)
    result = cli(command, tmp_path / "model.tflite", status=2)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert "model.tflite" in line


def test_a_missing_file_and_a_directory_are_named(tmp_path):
    assert "No such file" in cli("run", tmp_path / "absent.tflite", status=2).stderr
    assert "directory" in cli("run", tmp_path, status=2).stderr


@pytest.mark.parametrize("max_inline_bytes", [0, 1 << 30])
def test_no_truncated_file_passes_for_the_model(tmp_path, max_inline_bytes):
    path = tmp_path / "model.tflite"
    save_model(tiny_cnn(quantized=True), path, max_inline_bytes=max_inline_bytes)
    content = path.read_bytes()
    for length in range(8, len(content) - 8, 997):
        path.write_bytes(content[:length])
        with pytest.raises(db.ModelError, match="cut off"):
            db.load_model(path)


def test_a_model_with_label_files_is_no_bundle(tmp_path):
    model = tiny_cnn(quantized=True)
    path = saved(model, tmp_path, "modèle 1.tflite")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert serialize(db.load_model(path)) == path.read_bytes()
