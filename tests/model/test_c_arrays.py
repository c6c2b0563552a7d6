from pathlib import Path

import pytest

import delegatebench as db
from delegatebench.errors import ModelError
from tests.support.c_source import FORMS, xxd
from tests.support.cli import cli, cli_json, unwrapped

MODELS = Path(__file__).parents[2] / "models"
SMALL, OTHER = ((MODELS / f"{name}.tflite").read_bytes() for name in ("upsampler", "cheap_tail"))
ESCAPED = "".join(map("\\x{:02x}".format, SMALL))


def written(folder, text, name="model.cc", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_models_bytes(form, encoding, tmp_path):
    path = written(tmp_path, FORMS[form](SMALL), "model.H", encoding)
    named = str(path) if "pipe" in form else f"{path}#g_model"
    assert bytes(db.load_model(named).source.content) == SMALL


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (xxd(SMALL)[:900], '"g_model" has no closing brace'),
        (xxd(SMALL).replace(",\n", "\n", 1), 'line 2 has "0x.. 0x.." where a byte belongs'),
        (xxd(SMALL).replace(",\n", ",\n0x100,", 1), 'line 3 has "0x100"'),
        (xxd(SMALL).replace(",\n", ",,\n", 1), 'line 2 has ""'),
        (xxd(SMALL).replace(",\n", ",\n#if BIG\n", 1), 'line 3 has "#if BIG'),
        (xxd(SMALL[:600]), "cut off"),
        (f"#if A\n{xxd(SMALL)}#else\n{xxd(OTHER)}#endif", '"g_model" twice'),
        (xxd(SMALL, "a") + xxd(OTHER, "b"), "holds 2 models: a, b. Choose one"),
        (xxd(OTHER, "a") + xxd(SMALL).replace("{", "{\n#if 1"), 'has "#if 1'),
        (xxd(OTHER, "a") + xxd(SMALL).replace("0x54", "'T'", 1), "has \"'T'\""),
        (xxd(OTHER, "a") + 'char b[] = {\n#include "b.inc"\n};', '"b" is filled from another file'),
        (f'#if 0\n{xxd(OTHER)}#endif\nchar b[] = "{ESCAPED}";', "a model as a string"),
        (xxd(OTHER) + r'char b[] = "\034\000\000\000TFL3\000";', "a model as a string"),
        (xxd(OTHER) + "uint32_t b[] = {0x0000001c, 0x334c4654};", '"b" are uint32_t, which is wider'),
        (xxd(SMALL).replace("unsigned char", "const int"), '"g_model" are int, which is wider'),
        (xxd(SMALL).replace("[]", "[100]"), "declared with 100 bytes, but has"),
        (FORMS["std::array"](SMALL).replace(str(len(SMALL)), "100", 1), "declared with 100 bytes"),
        (xxd(SMALL).replace(f"= {len(SMALL)};", "= 100;"), "g_model_len is 100, but"),
        ("extern const unsigned char g_model[];", 'only declares "g_model". Name the .cc'),
        (f"/* {xxd(SMALL)} */ int a[] = {{1, 2, 3, 4, 5, 6, 7, 8}};", "no array in it is a TFLite model"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(text, complaint, tmp_path):
    with pytest.raises(ModelError, match=f"model.cc.*{complaint}"):
        db.load_model(written(tmp_path, text))


def test_what_only_resembles_a_fault_is_passed_over(tmp_path):
    others = 'char why[] = "bad TFL3";\nint big_g_model_len = 3;\nint f(int a) {}\nalignas(long) '
    text = others + xxd(SMALL).replace("unsigned char", "u8")
    assert bytes(db.load_model(written(tmp_path, text)).source.content) == SMALL


def test_one_of_several_is_run_by_its_name(tmp_path):
    path = written(tmp_path, xxd(OTHER, "a") + xxd(SMALL, "b"))
    assert len(cli_json("coverage", path, "-c", "metal")["results"]) == 2
    (result,) = cli_json("run", f"{path}#b", "--runs", "1")["results"]
    assert result["model"]["sha256"] == db.load_model(SMALL).source.sha256
    assert {each["engine"] for each in result["measurements"]} == {"litert", "numpy"}


def test_a_gate_finds_it_in_a_folder_of_other_source(tmp_path):
    (old := tmp_path / "old").mkdir()
    written(old, xxd(SMALL))
    written(old, "int main() {}", "main.cc")
    assert "Gate: pass" in cli("gate", written(tmp_path, xxd(SMALL)), "--baseline", old, "-c", "metal").stdout


def test_source_is_neither_replaced_nor_sent_to_a_device(tmp_path):
    path = written(tmp_path, xxd(SMALL))
    assert "xxd -i" in unwrapped(
        cli("fix", path, "-c", "metal", "--save", tmp_path / "a.cc", status=2).stderr
    )
    cli("inspect", path, "--output", path, status=2)
    assert "--save-model" in cli("config", "export", "xnnpack", "--model", path, status=2).stderr
    assert path.read_text() == xxd(SMALL)
