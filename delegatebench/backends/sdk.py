"""A vendor's SDK, which has a licence of its own. Only `sdk install --accept-license` fetches one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FOLDER_VARIABLE = "DELEGATEBENCH_SDKS"
PINS_FILE = "requirements.txt"  # In an SDK's folder: what was installed there.


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    platform: str
    sha256: str


@dataclass(frozen=True)
class Sdk:
    name: str  # Its backend's.
    title: str
    licence: str
    terms: tuple[str, ...]  # The main ones.
    wheels: tuple[Wheel, ...]  # For x86-64 Linux. Only their native files are used.
    python: str  # The version that those wheels were built for.
    glibc: tuple[int, int]  # The oldest that they run on.
    complete: Callable[[Path], None]  # Makes a folder of those wheels work, or raises.

    @property
    def folder(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Path(os.environ.get(FOLDER_VARIABLE) or cache / "delegatebench" / "sdk").absolute() / self.name

    @property
    def pins(self) -> str:
        return "".join(f"{each.name}=={each.version} --hash=sha256:{each.sha256}\n" for each in self.wheels)

    @property
    def revision(self) -> str:
        return " with ".join(f"{each.name} {each.version}" for each in self.wheels)

    @property
    def is_installed(self) -> bool:
        """With this release's pins."""
        pins = self.folder / PINS_FILE
        return os.path.isfile(pins) and pins.read_bytes() == self.pins.encode()

    @property
    def install_command(self) -> str:
        return f"delegatebench sdk install {self.name}"
