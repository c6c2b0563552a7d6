import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import jsonschema
import pytest
import yaml

import delegatebench as db
from delegatebench.backends.registry import backend_names
from delegatebench.commands.schemas import schema_files
from delegatebench.config.fields import flattened
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.samples import tiny_cnn
from tests.support.cli import QUICK, cli, cli_json, saved
from tests.support.device_logs import hexagon_log
from tests.support.runtimes import ROOT
from tests.support.stateful import store_and_add

FILES = {path: yaml.safe_load(path.read_text()) for path in sorted(ROOT.glob("configs/*.yaml"))}
EXAMPLES = [path for path, data in FILES.items() if "backend" in data]


@pytest.fixture(autouse=True)
def _in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def validators():
    schemas = {name.partition(".")[0]: json.loads(text) for name, text in schema_files().items()}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    return {name: jsonschema.Draft202012Validator(schema) for name, schema in schemas.items()}


def written(text, name="file.yaml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def lost(result):
    prefix = "does not carry over: "
    return {
        line.removeprefix(prefix).split(" (")[0]
        for line in result.stderr.splitlines()
        if line.startswith(prefix)
    }


def round_trip(source, target):
    """The keys that came back changed, which must be those that the export named."""
    exported = cli("config", "export", source, "--to", target)
    # Settings cannot say that they are for LiteRT's accelerator, and the export tells the user so.
    named = ("--backend", "gpu") if "never LiteRT's accelerator" in " ".join(exported.stderr.split()) else ()
    imported = cli("config", "import", written(exported.stdout, "exported"), *named)
    assert not lost(imported)
    before, after = (
        flattened(db.load_config(c).to_dict()) for c in (source, written(imported.stdout, "back.yaml"))
    )
    changed = {key for key in before | after if before.get(key) != after.get(key)}
    assert changed == lost(exported)
    return changed


def imported(*words):
    result = cli("config", "import", *words)
    return yaml.safe_load(result.stdout), lost(result)


@pytest.mark.parametrize("backend", backend_names())
def test_init_writes_the_defaults_and_names_every_option(backend, validators):
    text, config = cli("config", "init", backend).stdout, db.load_config(backend)
    assert db.load_config(written(text)) == config
    assert all(f" {option.name}:" in text for option in config.delegate.options)
    validators["config"].validate(yaml.safe_load(text))
    validators["config"].validate(config.to_dict())


def test_nothing_is_overwritten_unasked():
    file = written("mine")
    for arguments in (["init", "metal"], ["import", "--use_gpu=1"], ["export", "metal"], ["schema", "gates"]):
        assert "--force" in cli("config", *arguments, "--output", file, status=2).stderr
    assert Path(file).read_text() == "mine"
    cli("config", "init", "Metal", "--output", file, "--force")
    assert db.load_config(file).backend == "metal"


def test_check_resolves_configs_and_gate_files(tmp_path):
    file = written("backend: Hexagon\noptions: {powersave_level: 2}")
    assert cli_json("config", "check", file, "--threads", 3)["partitioning"]["min_nodes_per_partition"] == 2
    assert "powersave_level acts only on the device" in cli("config", "check", file).stderr
    assert "file.yaml:2" in cli("config", "check", written("backend: cpu\ntreads: 2"), status=2).stderr
    saved(tiny_cnn(quantized=True), tmp_path)
    gates = written("models: '*.tflite'\nconfigs: [hexagon]\nmin_coverage: 90%")
    assert cli_json("config", "check", gates)["gates"] == [
        {"models": "model.tflite", "configs": "hexagon", "min_coverage": 0.9}
    ]
    gates = written("models: '*.tflite'\nbaseline: old\naccept: interface\nrun_noise: 30%")
    (gate,) = cli_json("config", "check", gates)["gates"]
    assert (gate["accept"], gate["run_noise"]) == (["interface"], "30%")
    assert "min_coverage" in cli("config", "check", written("models: a\nmin_covrage: 1"), status=2).stderr


@pytest.mark.parametrize("target", ["flags", "settings"])
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_comes_back_whole(path, target):
    if FILES[path]["backend"] in ("ethos-u", "micro"):
        assert "no flag" in cli("config", "export", path, "--to", target, status=2).stderr
    elif FILES[path]["backend"] in ("ynnpack", "qualcomm") and target == "settings":
        assert "--to flags" in cli("config", "export", path, "--to", target, status=2).stderr
    else:
        assert round_trip(path, target) == set()


@pytest.mark.parametrize(
    ("text", "lost_as_flags", "lost_as_settings"),
    [
        ("xnnpack\nthreads: 4\noptions: {flags: 7, runtime_flags: 2, weight_cache_file_path: a b}", "", ""),
        ("xnnpack\noptions: {flags: [qs8, slow_consistent_arithmetic]}", "options.flags", ""),
        ("xnnpack\noptions: {flags: 0}", "options.flags", "options.flags"),
        (
            "cpu\nsignature: it's\nbenchmark: {runs: 3, warmup: 0, seed: 1}",
            "benchmark.seed",
            "signature benchmark.runs benchmark.warmup benchmark.seed",
        ),
        (
            "hexagon\nfallback: cpu\noptions: {debug_level: 1, print_graph_profile: true}\n"
            "partitioning: {max_delegated_partitions: 2, min_nodes_per_partition: 1, exclude_ops: ADD}",
            "options.debug_level partitioning.exclude_ops",
            "partitioning.min_nodes_per_partition partitioning.exclude_ops",
        ),
        (
            "metal\noptions: {allow_precision_loss: true, enable_quantization: false, wait_type: active}",
            "",
            "options.wait_type",
        ),
        ("gpu\noptions: {precision: fp32, wait_type: active}", "options.wait_type", "options.wait_type"),
        (
            'neuron\nthreads: 2\noptions: {library: n.so, cache_dir: c, model_token: "a\'$b",'
            " execution_priority: low,"
            " optimization_hints: [low_latency], compile_options: ['--x=1 -y', 'a,b'],"
            " use_cacheable_buffer: false}",
            "",
            "",
        ),
        (
            "external\noptions: {library: e.so, library_options: {device: usb, at: 'usb:0'}}",
            "options.library_options.at",
            "options.library_options.at options.library_options.device",
        ),
        (
            "cpu\ninputs: {a: {shape: [2], range: [0, 0.5]}, 'b:0': {shape: [3], file: b.raw},"
            " c: {shape: [], range: [1, 2]}}",
            "inputs.a.range",
            "inputs.a.shape inputs.a.range inputs.b:0.shape inputs.b:0.file inputs.c.shape inputs.c.range",
        ),
    ],
)
def test_what_does_not_carry_over(text, lost_as_flags, lost_as_settings):
    source = written(f"backend: {text}")
    assert round_trip(source, "flags") == set(lost_as_flags.split())
    assert round_trip(source, "settings") == set(lost_as_settings.split())


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_command_survives_both_shells(tmp_path):
    """A stand-in for adb joins its arguments for a second shell, as the real one does."""
    for name, script in (("adb", 'shift; exec sh -c "$*"'), ("benchmark_model", 'printf "%s\\n" "$@"')):
        Path(written(f"#!/bin/sh\n{script}\n", name)).chmod(0o755)
    awkward = 'it\'s "a" $HOME; `b` \\ *'
    config = written(
        json.dumps({"backend": "neuron", "signature": awkward, "options": {"model_token": awkward}})
    )
    command = cli("config", "export", config, "--device-dir", tmp_path).stdout
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-c", command], env=environment, text=True, timeout=20)
    assert command.count("\n") == 1
    assert f"--signature_to_run_for={awkward}" in printed.splitlines()
    settings = json.loads((tmp_path / "delegatebench_settings.json").read_text())
    assert settings["compilation_caching_settings"] == {"model_token": awkward}


def test_a_model_completes_the_inputs(tmp_path):
    graph = GraphBuilder()
    model = saved(
        graph.model(graph.op(Op.ADD, [graph.input([1, 4]), graph.input([4])])), tmp_path, "sum.tflite"
    )
    result = cli("config", "export", "cpu", "--set", "inputs.1.range=[0,9]", "--model", model)
    assert "/sum.tflite" in result.stdout
    assert "--input_layer=t0,t1 --input_layer_shape=1,4:4 --input_layer_value_range=t1,0,9" in result.stdout
    assert not result.stderr


@pytest.mark.parametrize(
    ("settings", "config", "losses"),
    [
        ("delegate: XNNPACK, xnnpack_settings: {flags: 0, num_threads: 0}", {"backend": "xnnpack"}, ""),
        (
            "xnnpack_settings: {flags: TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16,}",
            {"backend": "xnnpack", "options": {"flags": 4}},
            "",
        ),
        ("delegate: GPU", {"backend": "metal", "options": {"enable_quantization": False}}, ""),
        ("delegate: GPU, gpu_settings: {}", {"backend": "metal"}, ""),
        (
            "gpu_settings: {force_backend: OPENCL}",
            {"backend": "android-gpu", "options": {"force_backend": "opencl"}},
            "",
        ),
        ("delegate: HEXAGON, max_delegated_partitions: 1", {"backend": "hexagon"}, ""),
        (
            "hexagon_settings: {}, max_delegated_partitions: 1",
            {"backend": "hexagon", "partitioning": {"max_delegated_partitions": 1}},
            "",
        ),
        (
            "mtk_neuron_settings: {execution_priority: 90}, max_delegated_partitions: 1",
            {"backend": "neuron", "options": {"execution_priority": "low"}},
            "max_delegated_partitions",
        ),
    ],
)
def test_settings_mean_what_upstream_makes_of_them(settings, config, losses):
    assert imported(written(f"// Mine.\n{{{settings}}}", "s.json")) == (config, set(losses.split()))


def test_settings_for_another_delegate_are_kept_whole():
    file = written('{delegate: ARMNN, stable_delegate_loader_settings: {delegate_path: "a.so"}}', "s.json")
    options = {"library": "a.so", "settings_file": "s.json"}
    assert imported(file) == ({"backend": "external", "options": options}, set())
    assert "NNAPI" in cli("config", "import", written("{delegate: NNAPI}", "s.json"), status=2).stderr


def test_flags_mean_what_upstream_makes_of_them():
    metal = {"backend": "metal", "options": {"allow_precision_loss": True}}
    assert imported("--use_gpu=true", "--backend", "metal") == (metal, set())
    assert imported("--xnnpack_force_fp16=1") == ({"backend": "xnnpack"}, {"--xnnpack_force_fp16=true"})
    assert imported("--use_xnnpack=0", "--num_threads=-1") == ({"backend": "cpu"}, set())
    script = "#!/bin/sh\n# It's mine.\n"
    script += 'adb -s 1 shell "taskset f0 ./benchmark_model \\\r\n --use_hexagon=true \\\n'
    script += ' --max_delegated_partitions=0 --use_xnnpack=false --run_delay=2 --wat=1" | tee log\n'
    assert imported(written(script, "run.sh")) == (
        {"backend": "hexagon", "fallback": "cpu"},
        {"--run_delay=2", "--wat=1"},
    )


def test_a_bare_library_name_is_left_for_the_devices_loader():
    flag = "--external_delegate_path=libvx.so"
    for text in ("external\noptions: {library: libvx.so}", "neuron\noptions: {library: libvx.so}"):
        for target in ("flags", "settings"):
            result = cli("config", "export", written(f"backend: {text}"), "--to", target)
            assert "libvx.so" in result.stdout
            assert "libvx.so" not in result.stderr
            assert "/libvx.so" not in result.stdout
    written("", "libvx.so")
    assert imported(flag) == ({"backend": "external", "options": {"library": "libvx.so"}}, set())
    assert imported(flag.replace("=", "=./"))[0]["options"]["library"] == "./libvx.so"
    os.mkdir("elsewhere")
    cli("config", "import", flag, "--output", "elsewhere/vx.yaml")
    assert db.load_config("elsewhere/vx.yaml").options["library"] == "libvx.so"
    above = written("backend: external\noptions: {library: ../libvx.so}", "elsewhere/above.yaml")
    assert db.load_config(above).options["library"] == "./libvx.so"
    assert db.load_config("file.yaml").options["library"] == "./libvx.so"


@pytest.mark.parametrize(
    ("text", "shapes"), [("1,4:", [[1, 4], []]), (":1,4", [[], [1, 4]]), (":", [[], []])]
)
def test_a_scalars_shape_is_an_empty_item(text, shapes):
    flags = f"--input_layer=a,b --input_layer_shape={text}"
    config, _ = imported(*flags.split())
    assert [spec["shape"] for spec in config["inputs"].values()] == shapes
    assert cli("config", "export", written(yaml.safe_dump(config))).stdout.endswith(f" {flags}\n")
    cli("config", "import", *f"{flags}:".split(), status=2)


def test_a_lone_scalar_has_no_flags():
    result = cli("config", "export", "cpu", "--set", "inputs.a.shape=[]")
    assert "input_layer" not in result.stdout
    assert lost(result) == {"inputs.a.shape"}


def test_an_exported_command_names_one_of_several_signatures(tmp_path):
    model = store_and_add()
    file = saved(model, tmp_path)
    for signature in model.signatures:
        chosen = ("--signature", signature.key) if signature.subgraph else ()
        result = cli("config", "export", "xnnpack", "--model", file, *chosen)
        assert f"--signature_to_run_for={signature.key} " in result.stdout
        assert not lost(result)


def test_a_bundles_model_is_exported_as_a_file_of_its_own(tmp_path):
    model = saved(tiny_cnn(quantized=True), tmp_path)
    with zipfile.ZipFile("face.task", "w") as bundle:
        bundle.write(model, "detector.tflite")
    export = ("config", "export", "xnnpack", "--model", "face.task")
    refused = cli(*export, status=2)
    assert "--save-model" in refused.stderr
    assert not refused.stdout
    assert "--graph=/data/local/tmp/out.tflite " in cli(*export, "--save-model", "out.tflite").stdout
    assert Path("out.tflite").read_bytes() == model.read_bytes()
    assert "--force" in cli(*export, "--save-model", "out.tflite", status=2).stderr
    cli(*export, "--save-model", "face.task", "--force", status=2)
    assert zipfile.is_zipfile("face.task")


@pytest.mark.parametrize(
    "command",
    [
        "adb shell am start -S -n a.b/.Activity \\\n --es args '\"--graph=/m \\\n {}\"'\nadb logcat -d",
        "adb shell \"am start -n a.b/.Activity --es args '{}'\"",
        'am start -e args "{}" -n a.b/.Activity',
    ],
)
def test_the_android_apps_flags(command):
    script = written(command.format("--use_hexagon=true  --num_threads=3"), "app.sh")
    assert imported(script) == ({"backend": "hexagon", "threads": 3}, set())


def test_the_ios_apps_flags():
    flags = {"graph": "m.tflite", "num_threads": "2", "num_runs": 20, "use_gpu": True, "run_delay": "3"}
    file = written(json.dumps(flags), "benchmark_params.json")
    metal = {"backend": "metal", "threads": 2, "options": {"allow_precision_loss": True}}
    assert imported(file) == (metal | {"benchmark": {"runs": 20}}, {"--run_delay=3"})
    for text in ('{"graph": "m",}', '// Mine.\n{"graph": "m"}', '```json\n{"graph": "m"}\n```'):
        assert "p.json:1: not valid JSON" in cli("config", "import", written(text, "p.json"), status=2).stderr


def test_an_absent_flag_does_not_undo_a_settings_file():
    file = written(
        "{delegate: GPU, gpu_settings: {inference_priority1: GPU_PRIORITY_MAX_PRECISION}}", "s.json"
    )
    exact = {"backend": "android-gpu"}
    assert imported(f"--stable_delegate_settings_file={file}") == (exact, set())


def test_another_backends_library_is_a_loss():
    flag = "--external_delegate_path=a.so"
    assert imported(flag, "--backend", "hexagon") == ({"backend": "hexagon"}, {flag})


def test_the_schemas_take_the_examples_and_catch_mistakes(validators):
    for data in FILES.values():
        validators["config" if "backend" in data else "gates"].validate(data)
    for data in (
        {"backend": "hexagn"},
        {"backend": "metal", "options": {"flags": 3}},
        {"backend": "metal", "options": {"wait_type": "never"}},
        {"backend": "xnnpack", "options": {"flags": ["qs9"]}},
        {"backend": "hexagon", "options": {"debug_level": -1}},
        {"backend": "cpu", "threads": 0},
    ):
        assert not validators["config"].is_valid(data), data
    assert not validators["gates"].is_valid({"models": "a", "min_covrage": 1})


def test_the_result_schema_takes_real_results(validators, tmp_path):
    model = saved(tiny_cnn(quantized=True), tmp_path)
    reports = [
        cli_json("run", model, "--profile", *QUICK),
        cli_json("coverage", model),
        cli_json("gate", model, "--config", "hexagon", "--max-partitions", 3),
        cli_json("compare", model, "--config", "hexagon", "--config", "metal"),
        cli_json("diff", model, "--config", "hexagon"),
        cli_json("import-log", written(hexagon_log(), "run.log")),
    ]
    files = [written(json.dumps(report), f"{number}.json") for number, report in enumerate(reports)]
    for report in (*reports, cli_json("report", *files)):
        validators["result"].validate(report)
    assert not validators["result"].is_valid(reports[2] | {"verdict": "maybe"})
    assert not validators["result"].is_valid({"schema_version": 1, "results": [{}]})
