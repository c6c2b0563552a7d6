from pathlib import Path

import pytest
import yaml

import delegatebench as db
from delegatebench.config.loader import parse_setting, to_yaml, with_values

CLEAN = """\
backend: xnnpack
threads: 2
options:
  flags: [qs8, force_fp16]
partitioning:
  exclude_ops: [SOFTMAX]
inputs:
  Image: {shape: [1, 8, 8, 3]}
"""
EXAMPLES = [path for path in sorted(Path("configs").glob("*.yaml")) if path.stem != "gates"]


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "xnn.yaml").write_bytes(text.encode(encoding))
    return db.load_config(tmp_path / "xnn.yaml")


def test_defaults_are_resolved():
    hexagon = db.load_config("hexagon").to_dict()
    assert hexagon["benchmark"] == {"runs": 50, "warmup": 1, "min_secs": None, "max_secs": 150, "seed": 0}
    assert (hexagon["threads"], hexagon["fallback"], hexagon["options"]["powersave_level"]) == (
        1,
        "xnnpack",
        0,
    )
    assert hexagon["partitioning"]["max_delegated_partitions"] == 4
    xnnpack = db.load_config({"backend": "xnnpack"})
    assert (xnnpack.fallback, xnnpack.options["flags"]) == ("cpu", 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_give_the_clean_result(tmp_path, encoding):
    assert load(tmp_path, CLEAN.replace("\n", "\r\n"), encoding) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("backend: xnnpack", "---\nBackend: XNNPACK"),
        ("threads: 2", 'threads: "2"'),
        ("options:\n  flags: [", "options:\n\u00a0 flags:\u00a0["),
        ("xnnpack", "\uff58nnpack"),
        ("threads: 2", "threads: 2.0\nsignature:"),
        ("[qs8, force_fp16]", "5"),
        ("[qs8, force_fp16]", "0x5"),
        ("[qs8, force_fp16]", "TFLITE_XNNPACK_DELEGATE_FLAG_QS8 | TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16"),
        ("exclude_ops: [SOFTMAX]", "exclude-ops: softmax"),
        ("[1, 8, 8, 3]", "1x8x8x3"),
        ("[1, 8, 8, 3]", '"1, 8, 8, 3"'),
    ],
)
def test_other_spellings_give_the_clean_result(tmp_path, clean, typed):
    assert load(tmp_path, CLEAN.replace(clean, typed)) == load(tmp_path, CLEAN)


def test_text_that_looks_like_another_type_stays_text(tmp_path):
    config = load(tmp_path, "backend: neuron\nsignature: no\noptions: {model_token: 007}")
    assert (config.signature, config.options["model_token"]) == ("no", "007")


def test_upstreams_enum_spelling_is_understood():
    options = {"execution_preference": "PREFERENCE_LOW_POWER"}
    assert (
        db.load_config({"backend": "MTK_NEURON", "options": options}).options["execution_preference"]
        == "low_power"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "backend: xnnpack\n\noptions:\n  treads: 2",
            'xnn.yaml:4: unknown option "treads" for backend xnnpack. Did you mean "threads"?',
        ),
        ("backend: xnnpack\noptions:\n  num_threads: 2", 'Set "threads", outside "options"'),
        ("backend: xnnpack\nbenchmark:\n  run: 3", 'xnn.yaml:3: unknown key "run". Did you mean "runs"?'),
        (
            "backend: xnnpak",
            'xnn.yaml:1: backend is "xnnpak": there is no such value. Did you mean "xnnpack"?',
        ),
        ("backend: cpu\nthreads: 1\nthreads: 2", 'xnn.yaml:3: duplicate key "threads": it is also on line 2'),
        ("backend: cpu\nthreads: 1\nThreads: 2", 'xnn.yaml:3: duplicate key "Threads"'),
        ("backend: cpu\nthreads: 0", 'xnn.yaml:2: threads is "0": it should be greater than or equal to 1'),
        ("backend: cpu\nthreads: true", "xnn.yaml:2: threads"),
        ("backend: cpu\nbenchmark: {min_secs: nan}", "finite"),
        ("backend: xnnpack\noptions:\n  flags: [qs8, force_fp61]", 'Did you mean "force_fp16"?'),
        ("backend: xnnpack\noptions:\n  flags: 256", "0x100 is not a flag"),
        ("backend: cpu\nbenchmark:\n\truns: 3", "xnn.yaml:3: not valid YAML: YAML is indented with spaces"),
        ("backend: cpu\n---\nbackend: metal", "second YAML document"),
        ("threads: 2", "backend is required"),
        ("```yaml\nbackend: cpu\n```", "remove the ``` lines"),
        ("# nothing", "is empty"),
        ("- cpu", "key: value lines"),
        ("a: " + "[" * 100, "limit of 32 levels"),
        ("a: &a [*a]", "limit of 32 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "100,000 values",
        ),
        ("#" * (2**20 + 1), "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_an_error_names_the_file_the_line_and_the_next_step(tmp_path, text, message):
    with pytest.raises(db.ConfigError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


def test_paths_resolve_against_the_file_and_settings_against_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    config = load(tmp_path, "backend: xnnpack\ninputs: {a: {file: chat é.npy}, b: {file: ~/b.npy}}")
    changed = with_values(config, dict([parse_setting("inputs.c.d:0.file=c.npy")]), "--set")
    assert {name: Path(spec.file) for name, spec in changed.inputs.items()} == {
        "a": Path(tmp_path.name, "chat é.npy"),
        "b": Path("~/b.npy"),
        "c.d:0": Path("c.npy"),
    }


def test_changing_the_backend_changes_the_defaults_too():
    assert with_values(db.load_config("hexagon"), {("backend",): "xnnpack"}, "--set") == db.load_config(
        "xnnpack"
    )


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_load_and_survive_being_written(path):
    config = db.load_config(path)
    assert db.load_config(yaml.safe_load(to_yaml(config))) == config == db.load_config(config.to_dict())
