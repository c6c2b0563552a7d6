"""Fuzzes one parser with atheris: each outcome must be a result or a typed error, in bounded time and memory.

Usage: python -m scripts.fuzz TARGET CORPUS_DIR [libFuzzer flags, such as -max_total_time=600]
Targets: model, c_array, metadata, llm_settings, rewrite, config, gate, log, app, labels, arrays, wav, reply,
compiler_log and compiler_output.
Needs the extra [fuzz]. Files that are already in CORPUS_DIR join the seeds. Keep each finding as a test.
"""

import contextlib
import io
import shutil
import sys
import tempfile
import wave
import zipfile
from pathlib import Path

import atheris
import numpy as np

from tests.support import c_source, device_logs, metadata

with atheris.instrument_imports(include=["delegatebench", "yaml"]):
    from delegatebench.backends.compiler_process import Finished
    from delegatebench.backends.micro.compiler.trials import Trial
    from delegatebench.backends.qualcomm.compiler import log as qualcomm_log
    from delegatebench.backends.qualcomm.compiler.output import read_output
    from delegatebench.backends.qualcomm.compiler.partitions import Partitioning
    from delegatebench.backends.qualcomm.compiler.tool import OUTPUT_FILE
    from delegatebench.backends.registry import predicted_backends
    from delegatebench.backends.tags import tagged, untagged
    from delegatebench.commands.inspect import inspect_model
    from delegatebench.config.binding import Binding
    from delegatebench.config.document import Document
    from delegatebench.config.loader import load_config
    from delegatebench.errors import DelegateBenchError
    from delegatebench.gating.limits import GateFile
    from delegatebench.inputs.data.class_lists import ModelClasses
    from delegatebench.inputs.data.dataset import open_data
    from delegatebench.inputs.data.labels import read_labels
    from delegatebench.inputs.samples import DataFeed
    from delegatebench.model import Op
    from delegatebench.model.builder import GraphBuilder
    from delegatebench.model.llm_settings import LlmSettings
    from delegatebench.model.loader import load_model
    from delegatebench.model.writer import serialize
    from delegatebench.partitioning.planner import predict
    from delegatebench.runtime.protocol import Message, ProtocolError, receive, send
    from delegatebench.search.candidates import Goal, Search
    from delegatebench.search.offer import offer_fix
    from delegatebench.targets.devices import thermal
    from delegatebench.upstream.adb_command import import_command, split_command
    from delegatebench.upstream.apps import ios_flags
    from delegatebench.upstream.device_log.importer import import_runs
    from delegatebench.upstream.device_log.parser import parse_log
    from tests.cli.test_field_logs import FAILED_LOADS
    from tests.rewrite.cases import MATCHES
    from tests.rewrite.forcing import built
    from tests.upstream.test_litert_profile import HEADING

    CONFIGS = [load_config(backend.name) for backend in predicted_backends()]

ROOT = Path(__file__).resolve().parent.parent
CAPS = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=32768"]


def read_model(path):
    """Also what `inspect` and `coverage` do with it, since a model that loads must not crash those."""
    model = load_model(path)
    inspect_model(Binding(model, CONFIGS[0])).to_dict()
    predict(Binding(model, CONFIGS[path.stat().st_size % len(CONFIGS)])).to_dict()


def model_seeds():
    models = [path.read_bytes() for path in sorted((ROOT / "models").glob("*.tflite"))]
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr("model.tflite", models[0])
    return [*models, bundle.getvalue()]


def read_described(path):
    """The metadata and the packed files, as `inspect` and `--labels` use them."""
    binding = Binding(load_model(path), CONFIGS[0])
    inspect_model(binding).to_dict()
    ModelClasses.of(binding)


def metadata_seeds():
    inputs = [metadata.image([127.5], [127.5]), metadata.sound(16000), metadata.values_in(0, 1)]
    outputs, files = [metadata.labelled("labels.txt")], {"labels.txt": "\n".join("abcdefgh")}
    return [bytes(metadata.described(SMALL.model, [each], outputs, files).source.content) for each in inputs]


def read_compiler_log(path):
    """As Qualcomm's, and as TFLite Micro's."""
    text = path.read_text(errors="replace")
    qualcomm_log.refusals(text), qualcomm_log.plugin_errors(text), qualcomm_log.fault_in_model(text)
    qualcomm_log.partition_count(text)
    untagged(qualcomm_log.last_words(Finished(1, text, "")), SMALL.model)
    for part in qualcomm_log.by_partition(text):
        dict(qualcomm_log.traffic(part))
    Trial(1, text).said(of_one_node=True)


def compiler_log_seeds():
    tag = tagged(SMALL.model).subgraphs[0].outputs[0].name
    return [
        f"<E> {tag} has no type\nERROR: [Qnn] QNN op validation failed: op (type=Abs)\n"
        f'LiteRT Op #0 ABS\n  Inputs:\n    [0] x\n  Outputs:\n    [0] name="{tag}"\n'.encode(),
        f"ERROR: [model_load.cc:1] bad {tag}\n└ detail\n".encode(),
        b"Partitioning yielded 1 new subgraphs\nEntry point name: qnn_partition_0\nspill_bytes=12\n",
        b"kernels/abs.cc:12 Type INT32 not supported.\nNode ABS (number 0) failed to prepare\n",
    ]


def read_compiler_output(path):
    path.replace(path.with_name(OUTPUT_FILE))
    Partitioning(SMALL.model).read(read_output(path.parent), 0)


def read_log(path):
    import_runs(parse_log(path.read_text(errors="replace")), "log").to_dict()


def log_seeds():
    logs = [device_logs.hexagon_log() + device_logs.PROFILE, device_logs.OLDEST, device_logs.LITERT_SUMMARY]
    summary = "Model initialization: 1.00 ms\nInference (avg): 100 ms (9 runs)"
    logs.append(f"{summary}\n{HEADING}\nWHILE 0.000 5.000 5.000 100.000% 0.000% 0.000 10 [Builtin]:0\n")
    logs += [text for text, *_ in FAILED_LOADS.values()]
    prefixed = [
        "".join(f"01-02 03:04:05.678  9  9 I tflite  : {line}" for line in log.splitlines(True))
        for log in logs
    ]
    return [log.encode() for log in (*logs, *prefixed)]


def rewrite_model(path):
    """Whatever the search leaves must be a model that can be written."""
    model, config = load_model(path), CONFIGS[path.stat().st_size % len(CONFIGS)]
    binding = Binding(model, config)
    offer_fix(binding, predict(binding, advise=False))
    search = Search(Goal(model, [config], {0: {}}))
    if best := search.best():
        assert search.model_of(best).source.content


def read_app_flags(path):
    text = path.read_text(errors="replace")
    if not text.lstrip().startswith("{"):
        import_command(split_command(text), backend=None)
    elif (passed := ios_flags(text, "app")) is not None:
        import_command(passed, backend=None, app="ios")


def with_suffix(path, suffix):
    return shutil.copy(path, path.with_suffix(suffix))


def c_array_seeds():
    content = SMALL.model.source.content
    return [write(content).encode() for write in c_source.FORMS.values()]


def read_label_file(path):
    suffix = ".npy" if path.read_bytes().startswith(b"\x93NUMPY") else ".csv"
    files = ["a/1.png", "a/2.png", "b/3.png"] if path.stat().st_size % 2 else None
    read_labels(with_suffix(path, suffix), 3, files, ModelClasses(counts=[3]))


def small_binding():
    graph = GraphBuilder()
    return Binding(graph.model(graph.op(Op.ABS, [graph.input((1, 8), name="x")])), CONFIGS[0])


def read_samples(path, suffix=None):
    suffix = suffix or (".npz" if path.read_bytes().startswith(b"PK") else ".npy")
    with open_data(str(with_suffix(path, suffix))) as dataset:
        samples = DataFeed(dataset, SMALL)
        samples.stored(len(samples) - 1)


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def write_wav(stream):
    with wave.open(stream, "wb") as sound:
        sound.setparams((1, 2, 16000, 8, "NONE", ""))
        sound.writeframes(bytes(range(16)))


def read_reply(path):
    """All that a device sends back: a worker's message, or a temperature."""
    text = path.read_text(errors="replace")
    thermal.of_android(text), thermal.of_linux(text)
    with contextlib.suppress(EOFError, ProtocolError), path.open("rb") as stream:
        receive(stream, 1 << 20)


SMALL, ROWS = small_binding(), np.ones((3, 8), np.float32)
TARGETS = {
    "rewrite": (
        rewrite_model,
        lambda: [bytes(built(build, 1)[0].source.content) for builds in MATCHES.values() for build in builds],
    ),
    "gate": (
        lambda path: Document.read(path).validate(GateFile),
        lambda: [(ROOT / "configs" / "gates.yaml").read_bytes()],
    ),
    "app": (
        read_app_flags,
        lambda: [
            b'{"num_threads": "2", "use_gpu": "true"}',
            b"adb shell am start -n a/.B --es args '\"--use_gpu=true --num_threads=3\"'",
        ],
    ),
    "labels": (
        read_label_file,
        lambda: [
            b"0\n1\n2\n",
            b'file;label\n1.png;"cat"\n2.png;dog\n3.png;cat\n',
            written(lambda stream: np.save(stream, np.eye(3))),
        ],
    ),
    "arrays": (
        read_samples,
        lambda: [
            written(lambda stream: np.save(stream, ROWS)),
            written(lambda stream: np.savez_compressed(stream, x=ROWS)),
        ],
    ),
    "wav": (lambda path: read_samples(path, ".wav"), lambda: [written(write_wav)]),
    "reply": (
        read_reply,
        lambda: [
            written(lambda stream: send(stream, Message({"ms": 1}, [ROWS, np.array([b"a"], object)]))),
            b"Thermal Status: 1\nTemperature{mValue=30.5, mType=0}\n48000\n",
        ],
    ),
    "c_array": (lambda path: load_model(with_suffix(path, ".cc")), c_array_seeds),
    "metadata": (read_described, metadata_seeds),
    "llm_settings": (
        lambda path: LlmSettings.of(path.read_bytes(), path.read_bytes()),
        lambda: [b"\x28\x80\x08\x0a\x04\x1a\x02\x18\x10"],
    ),
    "compiler_log": (read_compiler_log, compiler_log_seeds),
    "compiler_output": (read_compiler_output, lambda: [bytes(serialize(tagged(SMALL.model)))]),
    "log": (read_log, log_seeds),
    "model": (read_model, model_seeds),
    "config": (
        load_config,
        lambda: [path.read_bytes() for path in sorted((ROOT / "configs").glob("*.yaml"))],
    ),
}


def main(target, corpus, *flags):
    parse, seeds = TARGETS[target]
    Path(corpus).mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        Path(corpus, f"seed{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input")

        def attempt(data):
            path.unlink(missing_ok=True)  # An earlier model may still have it mapped.
            path.write_bytes(data)
            with contextlib.suppress(DelegateBenchError):
                parse(path)

        atheris.Setup([sys.argv[0], *CAPS, f"-artifact_prefix={corpus}-", *flags, corpus], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 and sys.argv[1] in TARGETS else __doc__)
