"""Fuzzes one parser with atheris: each outcome must be a result or a typed error, in bounded time and memory.

Usage: python -m scripts.fuzz model|config|log CORPUS_DIR [libFuzzer flags, such as -max_total_time=600]
Needs the extra [fuzz]. Files that are already in CORPUS_DIR join the seeds. Keep each finding as a test.
"""

import contextlib
import io
import sys
import tempfile
import zipfile
from pathlib import Path

import atheris

from tests.support import device_logs

with atheris.instrument_imports(include=["delegatebench", "yaml"]):
    from delegatebench.backends.registry import predicted_backends
    from delegatebench.commands.inspect import inspect_model
    from delegatebench.config.binding import Binding
    from delegatebench.config.loader import load_config
    from delegatebench.errors import DelegateBenchError
    from delegatebench.model.loader import load_model
    from delegatebench.partitioning.planner import predict
    from delegatebench.upstream.device_log.importer import import_runs
    from delegatebench.upstream.device_log.parser import parse_log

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


def read_log(path):
    import_runs(parse_log(path.read_text(errors="replace")), "log").to_dict()


def log_seeds():
    logs = [device_logs.hexagon_log() + device_logs.PROFILE, device_logs.OLDEST, device_logs.LITERT_SUMMARY]
    prefixed = [
        "".join(f"01-02 03:04:05.678  9  9 I tflite  : {line}" for line in log.splitlines(True))
        for log in logs
    ]
    return [log.encode() for log in (*logs, *prefixed)]


TARGETS = {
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
