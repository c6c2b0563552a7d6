"""The benchmark_model on a device. Two programs go by that name: TFLite's classic one, and LiteRT's own."""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath

from delegatebench.errors import DeviceError
from delegatebench.files import expanded
from delegatebench.targets.devices.device import Board
from delegatebench.targets.devices.hardware import Hardware
from delegatebench.targets.devices.shell import path_word, quoted, while_connected

_CLASSIC_URL = (
    "https://storage.googleapis.com/tensorflow-nightly-public/prod/tensorflow/release/lite/tools/nightly/"
    "latest/{}_benchmark_model"
)
_LITERT_URL = "https://storage.googleapis.com/litert/binaries/VERSION/{}/benchmark_model"
# By whether it runs Android and by its machine: the platform in each of those.
_PLATFORMS = {
    (True, "aarch64"): ("android_aarch64", "android_arm64"),
    (True, "arm"): ("android_arm", None),
    (False, "aarch64"): ("linux_aarch64", "linux_arm64"),
    (False, "arm"): ("linux_arm", None),
    (False, "x86_64"): ("linux_x86-64", "linux_x86_64"),
}
_LISTED_FLAG = re.compile(r"^\s*--([\w-]+)=", re.MULTILINE)
_ONLY_IN_LITERT = "use_profiler"


@dataclass(frozen=True)
class BenchmarkBinary:
    path: str
    sha256: str
    flags: frozenset[str]  # Those that its usage lists.

    @property
    def is_litert(self) -> bool:
        return _ONLY_IN_LITERT in self.flags

    @property
    def name(self) -> str:
        return "benchmark_litert_model" if self.is_litert else "benchmark_model"

    @property
    def runtime(self) -> str:
        """It has no version to give, and upstream's link to it moves."""
        return f"{self.name} {self.sha256[:12]}"

    @property
    def folder(self) -> str:
        return str(PurePosixPath(self.path).parent)

    def script(self, arguments: str, prefix: str = "") -> str:
        """Libraries are looked for beside it."""
        libraries = f'{shlex.quote(self.folder)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        running = while_connected(f"{prefix}{shlex.quote(self.path)} {arguments}")
        return f"export LD_LIBRARY_PATH={libraries}; {running}"


def find_program(board: Board, given: str) -> BenchmarkBinary:
    """`given` is a file on this host, which is sent, or else a path or a command on the device."""
    here = expanded(given).absolute()
    word = shlex.quote(board.workspace.place_if_here(here)) if here.is_file() else path_word(given)
    found = f'path={word}; [ -f "$path" ] || path=$(command -v -- "$path")'
    whole = "case $path in /*) ;; *) path=$PWD/$path;; esac"
    status, text = board.shell.run(f'{found} && {whole} && sha256sum <"$path" && printf %s "$path"')
    digest, _, path = text.partition("\n")
    if status or not re.match("[0-9a-f]{64}", digest):
        raise DeviceError(f"{given} is neither a file here nor on the device. {where_to_get(board.hardware)}")
    # Each prints its usage when a flag does not parse. Only the classic one does so for --help.
    status, text = board.shell.run(BenchmarkBinary(path, digest, frozenset()).script("--help --num_runs=x"))
    flags = frozenset(_LISTED_FLAG.findall(text))
    if "graph" not in flags:
        raise DeviceError(
            f"{given} does not run as benchmark_model on this {board.hardware.machine} device"
            f"{quoted(text)}. {where_to_get(board.hardware)}"
        )
    return BenchmarkBinary(path, digest[:64], flags)


def where_to_get(hardware: Hardware) -> str:
    machine = "arm" if hardware.machine.startswith("armv") else hardware.machine
    if (platforms := _PLATFORMS.get((hardware.is_android, machine))) is None:
        return f"Upstream publishes no benchmark_model for it. Build one for {machine}, for --device-binary."
    classic, litert = platforms
    text = f"Download {_CLASSIC_URL.format(classic)} and name it with --device-binary."
    return (
        f"{text} The one for LiteRT's GPU accelerator and NPUs is {_LITERT_URL.format(litert)}"
        if litert
        else text
    )
