"""From the --device flags to a target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from delegatebench.errors import DeviceError, UsageError
from delegatebench.progress import announce
from delegatebench.targets.benchmark_binary.program import find_program, where_to_get
from delegatebench.targets.benchmark_binary.target import binary_target
from delegatebench.targets.devices.adb import Adb
from delegatebench.targets.devices.device import Board
from delegatebench.targets.devices.hardware import BIG, parse_cores
from delegatebench.targets.devices.remote_worker import DEFAULT_PYTHON, NoPythonError, worker_target
from delegatebench.targets.devices.shell import Shell
from delegatebench.targets.devices.ssh import Ssh
from delegatebench.targets.devices.workspace import Workspace
from delegatebench.targets.target import Target


@dataclass(frozen=True)
class DeviceRequest:
    """As it was typed."""

    device: str
    python: str | None
    binary: str | None
    cores: str | None
    engines: Sequence[str]
    timeout: float | None
    allow_library: bool


def connect(request: DeviceRequest) -> Shell:
    """ssh may ask for a password here."""
    kind, _, name = request.device.strip().partition(":")
    kind, name = kind.lower(), name.strip()
    if kind not in ("ssh", "adb") or (kind == "ssh" and not name) or name.startswith("-"):
        raise UsageError(f'--device is "{request.device}". Use ssh:HOST, adb or adb:SERIAL.')
    if request.python and request.binary:
        raise UsageError("--device-python and --device-binary are two ways to run there. Give one.")
    if set(request.engines) == {"numpy"}:
        raise UsageError("the numpy engine runs only on this host. Leave out --device or --engine numpy.")
    parse_cores(request.cores or BIG)
    return Adb(name or None) if kind == "adb" else Ssh(f"ssh:{name}" if name.startswith("//") else name)


@contextmanager
def device_target(shell: Shell, request: DeviceRequest) -> Iterator[Target]:
    """It has the device to itself until the block ends."""
    announce("Reaching the device")
    workspace = Workspace(shell)
    try:
        workspace.take_turn()
        yield _target(Board(workspace, parse_cores(request.cores or BIG)), request)
    finally:
        workspace.end_turn()


def _target(board: Board, request: DeviceRequest) -> Target:
    settings = request.engines, request.timeout, request.allow_library
    if request.binary:
        return binary_target(board, find_program(board, request.binary), *settings)
    if board.hardware.is_android and not request.python:
        raise DeviceError(f"a phone needs upstream's benchmark_model. {where_to_get(board.hardware)}")
    try:
        return worker_target(board, request.python or DEFAULT_PYTHON, *settings)
    except NoPythonError as error:
        raise DeviceError(f"{error} Or do without Python: {where_to_get(board.hardware)}") from error
