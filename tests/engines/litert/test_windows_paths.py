"""LiteRT on Windows opens files in the ANSI code page. scripts/test-wine shows that on the real wheel."""

from types import SimpleNamespace

import pytest

from delegatebench.runtime import model_file


@pytest.mark.parametrize(
    ("platform", "name", "passed"),
    [
        ("win32", "José.tflite", "model_content"),
        ("win32", "a.tflite", "model_path"),
        ("linux", "José.tflite", "model_path"),
    ],
)
def test_a_path_is_passed_only_where_litert_can_open_it(monkeypatch, tmp_path, platform, name, passed):
    monkeypatch.setattr(model_file, "sys", SimpleNamespace(platform=platform, maxsize=1 << 62))
    (path := tmp_path / name).write_bytes(b"model")
    with model_file.ModelFile(name, path=str(path)).as_argument() as argument:
        assert argument == {passed: b"model" if passed == "model_content" else str(path)}
