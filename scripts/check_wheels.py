"""Checks that each platform's ai-edge-litert wheel exports every symbol that we need. It runs none."""

import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import lief

from delegatebench.runtime.symbols import REQUIRED_SYMBOLS, XNNPACK_SYMBOLS, accelerator_symbol

# With the glibc that docs/start/install.md states, which for aarch64 is newer than the wheel's tag says.
PLATFORMS = {
    "manylinux_2_27_x86_64": "2.27",
    "manylinux_2_27_aarch64": "2.34",
    "macosx_12_0_arm64": None,
    "win_amd64": None,
    "win_arm64": None,
}


def library(platform: str, folder: Path) -> lief.Binary:
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]
    wanted = f"ai-edge-litert=={version('ai-edge-litert')}"
    subprocess.run([*download, "--platform", platform, "--dest", folder, wanted], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        (name,) = (name for name in wheel.namelist() if name.startswith("ai_edge_litert/libLiteRt."))
        return lief.parse(wheel.extract(name, folder))


def exports(binary: lief.Binary) -> set[str]:
    if isinstance(binary, lief.PE.Binary):
        return {entry.name for entry in binary.get_export().entries}
    if isinstance(binary, lief.MachO.Binary):
        return {symbol.name.removeprefix("_") for symbol in binary.exported_symbols}
    return {symbol.name for symbol in binary.dynamic_symbols if symbol.exported}


def needed_glibc(binary: lief.ELF.Binary) -> str:
    needs = (
        need.name for file in binary.symbols_version_requirement for need in file.get_auxiliary_symbols()
    )
    numbers = (name.removeprefix("GLIBC_") for name in needs if name.startswith("GLIBC_2"))
    return max(numbers, key=lambda number: [int(part) for part in number.split(".")])


def main() -> int:
    status = 0
    for platform, glibc in PLATFORMS.items():
        with tempfile.TemporaryDirectory() as folder:
            binary = library(platform, Path(folder))
        exported, accelerator = exports(binary), accelerator_symbol("xnnpack")
        needed = REQUIRED_SYMBOLS | ({accelerator} if accelerator in exported else XNNPACK_SYMBOLS)
        problems = [f"lacks {name}" for name in sorted(needed - exported)]
        if glibc and needed_glibc(binary) != glibc:
            problems.append(f"needs glibc {needed_glibc(binary)}, not {glibc}")
        print(f"{platform}: {'; '.join(problems) or f'exports all {len(needed)} symbols'}")
        if problems:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
