"""Running Vela, and reading the files that it writes."""

import csv
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from delegatebench.backends.compiler_process import (
    MODEL_FILE,
    Finished,
    folder_with,
    package_revision,
    run_compiler,
)
from delegatebench.backends.options import OptionValues
from delegatebench.errors import (
    ConfigError,
    EngineCrashError,
    EngineError,
)
from delegatebench.files import read_text
from delegatebench.model import Model
from delegatebench.model.reader import read_bytes

from ..options import OPTIONS, VELAS_INI

PACKAGE = "ethos-u-vela"
MAX_INI_BYTES = 1_000_000
_INI = "system.ini"
_REASON = re.compile(r"^Warning \(supported operators\) .*ofm: '(.*)'\nReason: (.*(?:\n(?:  |\S).*)*)", re.M)
_NOT_A_REASON = re.compile(r"\n(Warning|Info|Network summary|TfLiteReader).*", re.S)
_EXCEPTION = re.compile(r"^([\w.]*Error): (.*)", re.M | re.S)


class NpuOperation(NamedTuple):
    """One operation of the NPU. A node may become several, or none."""

    node: int | None  # Vela forgets the source of a few, such as those of ARG_MAX.
    output: str
    cycles: int
    sram_bytes: int


@dataclass(frozen=True)
class Output:
    model: Model
    reasons: Mapping[str, str]  # By the name of the node's first output.
    summary: Mapping[str, str]
    rows: list[NpuOperation]  # Of the last subgraph.


def installed_revision() -> str:
    return package_revision(PACKAGE, "Arm's compiler for the Ethos-U, Vela,", "ethos-u")


def run_vela(model: Model, options: OptionValues) -> Output:
    if options["config"] == VELAS_INI:
        options = {**options, "config": None}
    with folder_with(model) as folder:
        if options["config"]:
            _copy_ini(options, folder / _INI)
        log = _call(folder, [MODEL_FILE, "--output-dir=.", "--enable-debug-db", *_flags(options)])
        (summary_file,) = folder.glob("model_summary_*.csv")
        (summary,) = csv.DictReader(summary_file.read_text("utf-8").splitlines())
        return Output(
            read_bytes((folder / "model_vela.tflite").read_bytes(), "Vela's output"),
            _reasons(log),
            summary,
            _rows((folder / "model_debug.xml").read_text("utf-8")),
        )


def _copy_ini(options: OptionValues, copy: Path) -> None:
    """Vela reads only plain UTF-8, and looks for a short relative path among its own files."""
    if not options["system_config"] or not options["memory_mode"]:
        raise ConfigError("options.config needs system_config and memory_mode too, to name its sections.")
    text = read_text(Path(options["config"]), max_bytes=MAX_INI_BYTES, error=ConfigError)
    copy.write_text("".join(f"{line.strip()}\n" for line in text.splitlines()), "utf-8")


def _flags(options: OptionValues) -> Iterator[str]:
    for option in OPTIONS:
        if (value := options[option.name]) is not None:
            yield f"{option.upstream}={_INI if option.type is Path else value}"


def _call(folder: Path, arguments: list[str]) -> str:
    command = [sys.executable, "-X", "utf8", "-m", "ethosu.vela", *arguments]
    done = run_compiler("Vela", command, folder)
    if done.status:
        raise _failure(done)
    return done.stdout


def _failure(done: Finished) -> ConfigError | EngineError:
    if done.crash:
        return EngineCrashError(
            f"Vela crashed on this model: {done.crash}.",
            fix="Leave out the ops that it may not know, with partitioning.exclude_ops.",
        )
    if not (raised := _EXCEPTION.search(done.stderr)):
        return EngineError(f"Vela ended with status {done.status}. {done.last_line}".strip())
    words = (
        " ".join(raised[2].split()).removeprefix("Compilation failed: ").replace("Error: ", "").rstrip(".")
    )
    if raised[1].startswith(("ethosu.vela.errors.", "configparser.")) or raised[1] in (
        "KeyError",
        "ValueError",
    ):
        return ConfigError(f"Vela refuses these options: {words}.")
    return EngineError(f"Vela cannot compile the model: {words}.")


def _reasons(log: str) -> dict[str, str]:
    """A node with a fused activation is logged by the tensor that Vela puts before that."""
    found = reversed(_REASON.findall(log))
    return {name.removesuffix("_act"): _NOT_A_REASON.sub("", reason) for name, reason in found}


def _rows(database: str) -> list[NpuOperation]:
    def table(name: str) -> Iterator[dict[str, str]]:
        found = re.search(rf'<table name="{name}">\s*<!\[CDATA\[(.*?)\]\]>', database, re.S)
        return csv.DictReader(found[1].strip().splitlines() if found else [])

    nodes = {row["id"]: int(row["ext_key"]) for row in table("source") if row["ext_key"]}
    return [
        NpuOperation(
            nodes.get(row["source_id"]), row["name"], int(row["op_cycles"]), int(row["staging_usage"])
        )
        for row in table("perf")
    ]
