"""Our own worker on a device that has Python and a runtime. We send its code, and install nothing."""

import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from delegatebench.config.schema import Config
from delegatebench.engines.link import Link
from delegatebench.engines.registry import import_engine, why_unavailable
from delegatebench.errors import (
    DeviceError,
    EngineCrashError,
    EngineError,
    EngineUnavailableError,
    OptionNotAppliedError,
)
from delegatebench.model.graph import Source
from delegatebench.runtime.protocol import Message, ProtocolError, receive
from delegatebench.runtime.supervisor import GREETING
from delegatebench.targets.bundle import bundle
from delegatebench.targets.devices.device import Board, DeviceTarget
from delegatebench.targets.devices.session import Tail
from delegatebench.targets.devices.shell import REPORT_STATUS, path_word, quoted, status_in
from delegatebench.targets.devices.workspace import model_payload, payload_of
from delegatebench.targets.process import WorkerProcess, crash_text
from delegatebench.targets.target import weight_cache_descriptor

DEFAULT_PYTHON = "python3"
MAX_REPLY_BYTES = 2 << 30
AFTER_A_CRASH = (
    "Run it without --device to see if it crashes here too; if it was killed, check the device's memory."
)

_ENGINES = ("litert", "tflite-runtime")  # The first that is there is used.
_PROBE = (
    "import sys; sys.version_info < (3, 11) and sys.exit('it is ' + sys.version.split()[0]); "
    "import importlib.util; importlib.util.find_spec('numpy') or sys.exit('it has no numpy')"
)
_MOST_LOGIN_LINES = 1000


class NoPythonError(DeviceError):
    """The device cannot run our worker."""


class RemoteProcess(WorkerProcess):
    def __init__(
        self, engine: str, board: Board, program: str, config: Config, timeout: float | None
    ) -> None:
        self._board, self._is_greeted = board, False
        arguments = [board.workspace.folder, str(config.threads), *map(str, board.cores_for(config))]
        script = f"{program} {shlex.join(arguments)}; {REPORT_STATUS} >&2"
        super().__init__(engine, board.shell.command(script), timeout, stderr=subprocess.PIPE)
        assert self._process.stderr
        self.name, self._errors = f"the {engine} engine on the device", Tail(self._process.stderr)

    @property
    def pid(self) -> None:
        return None

    def send_model(self, source: Source) -> None:
        (path,) = self._board.workspace.place(model_payload(source))
        self.ask("model", label=source.label, path=path)

    def library_path(self, path: Path) -> str:
        return self._board.workspace.place_if_here(path)

    def cache_path(self, path: str) -> str:
        return f"{self._board.workspace.scratch(path)}/weights"

    def _interrupt(self) -> None:
        """Closing its input ends it, and lets us wait until it has gone."""

    def _receive(self, stream: IO[bytes]) -> Message:
        for _ in range(_MOST_LOGIN_LINES):
            if self._is_greeted:
                return receive(stream, MAX_REPLY_BYTES)
            if not (line := stream.readline(4096)):
                raise EOFError
            self._is_greeted = line == GREETING
        raise ProtocolError("endless text")

    def _death(self) -> Exception:
        self.close()
        lines = self._errors.text().splitlines()
        for position, line in enumerate(lines):
            if (status := status_in(line)) is not None:
                log = "\n".join(lines[:position])
                return EngineCrashError(crash_text(self.name, as_signal(status), log), fix=AFTER_A_CRASH)
        return self._board.shell.dropped("\n".join(lines))


def as_signal(status: int) -> int:
    """A shell's status for a signal, as its number below zero. Some shells add 256 to it, and most 128."""
    return -(status % 128) if status > 128 else status


@dataclass(frozen=True, kw_only=True)
class WorkerTarget(DeviceTarget):
    program: str  # The start of a command line.
    _reasons: dict[str, EngineUnavailableError | None] = field(default_factory=dict)

    def why_unavailable(self, engine: str, config: Config) -> EngineUnavailableError | None:
        if engine == "numpy":
            return super().why_unavailable(engine, config)
        if weight_cache_descriptor(config):
            problem = "a file descriptor of this host means nothing on a device."
            return OptionNotAppliedError(problem, fix="Use weight_cache_file_path.")
        if engine not in config.delegate.engines:
            problem = f"our worker cannot run {config.backend} on {engine}."
            return EngineUnavailableError(
                problem, fix="Give --device-binary, to run upstream's benchmark_model."
            )
        if (
            key := repr((engine, config.backend, config.fallback, config.options, config.partitioning))
        ) not in self._reasons:
            self._reasons[key] = why_unavailable(
                engine, config, self.allow_library, _Asking(self, engine, config)
            )
        return self._reasons[key]

    def start_link(self, engine: str, config: Config) -> Link:
        if engine == "numpy":
            return super().start_link(engine, config)
        return RemoteProcess(engine, self.board, self.program, config, self.timeout)


@dataclass
class _Asking(Link):
    """For questions about the runtime. That it is installed is known; any other starts a worker."""

    target: WorkerTarget
    engine: str
    config: Config

    def request(self, message: Message, expected_secs: float) -> Message:
        if message.fields["request"] == "check" and self.engine in self.target.engines:
            return Message({})
        link = self.target.start_link(self.engine, self.config)
        try:
            return link.request(message, expected_secs)
        finally:
            link.close()

    def close(self) -> None:
        pass


def worker_target(
    board: Board, python: str, engines: Sequence[str], timeout: float | None, allow_library: bool
) -> WorkerTarget:
    """With the real engines that were named, or else the first that the device has."""
    _check_python(board, python)
    (code,) = board.workspace.place(payload_of("worker.zip", bundle()), keep=True)
    program = f"{path_word(python)} -B {shlex.quote(code)}"
    target = WorkerTarget(tuple(engines), timeout, allow_library, board=board, program=program)
    named = [engine for engine in engines if engine != "numpy"]
    problems = []
    for engine in named or _ENGINES:
        package = import_engine(engine).PACKAGE
        try:
            found = _Asking(target, engine, Config(backend="cpu")).ask("import", package=package).fields
        except EngineError as error:
            problems.append(error.problem)
            continue
        # An emulated Python has another than the device, and its times are not the device's.
        board.hardware = replace(board.hardware, machine=str(found["machine"]))
        target.software.update(
            {
                package: str(found["runtime"]).partition(" ")[2],
                "numpy": str(found["numpy"]),
                "python": str(found["python"]),
            }
        )
        if not named:
            return replace(target, engines=(engine,))
    if problems:
        raise NoPythonError(
            f"with {python} on the device, {' '.join(problems)} Run `pip install ai-edge-litert` there, "
            "or name a Python that has the runtime with --device-python."
        )
    return target


def _check_python(board: Board, python: str) -> None:
    if (reply := board.shell.run(f"{path_word(python)} -c {shlex.quote(_PROBE)}")).status:
        raise NoPythonError(
            f"{python} on the device cannot run our worker{quoted(reply.text)}. It needs Python 3.11 or "
            "newer, in which `pip install ai-edge-litert` has been run. Name that with --device-python."
        )
