"""`sdk`: installing, listing and removing the vendors' SDKs."""

import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from delegatebench.backends.registry import ranked_backends
from delegatebench.backends.sdk import PINS_FILE, Sdk
from delegatebench.errors import EngineUnavailableError, UsageError, suggest
from delegatebench.progress import announce


def known_sdks() -> list[Sdk]:
    return [backend.sdk for backend in ranked_backends() if backend.sdk]


def find_sdk(name: str) -> Sdk:
    known = {sdk.name: sdk for sdk in known_sdks()}
    if name not in known:
        raise UsageError(f'there is no SDK "{name}". {suggest(name, known)}')
    return known[name]


def install(sdk: Sdk, *, accept_license: bool) -> None:
    """The SDK's folder appears only once all of it works."""
    _check_platform(sdk)
    _refuse_a_foreign_folder(sdk)
    if not accept_license:
        raise UsageError(
            "nothing was downloaded.", fix=f"To accept the licence: {sdk.install_command} --accept-license"
        )
    try:
        sdk.folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{sdk.name}-", dir=sdk.folder.parent) as scratch:
            staged = Path(scratch, "new")
            staged.mkdir()
            (staged / PINS_FILE).write_bytes(sdk.pins.encode())
            announce(f"Downloading {sdk.revision}")
            _pip_install(sdk, staged)
            announce("Trying it")
            sdk.complete(staged)
            if sdk.folder.exists():
                sdk.folder.rename(Path(scratch, "old"))
            staged.rename(sdk.folder)
    except OSError as cause:
        raise UsageError(f"cannot install in {sdk.folder.parent}: {cause.strerror}.") from cause


def remove(sdk: Sdk) -> bool:
    """Returns whether there was anything to remove."""
    _refuse_a_foreign_folder(sdk)
    if not sdk.folder.exists():
        return False
    try:
        with TemporaryDirectory(prefix=f".{sdk.name}-", dir=sdk.folder.parent) as scratch:
            sdk.folder.rename(Path(scratch, "old"))  # So that half of it is never taken for the whole.
    except OSError as cause:
        raise UsageError(f"cannot remove {sdk.folder}: {cause.strerror}.") from cause
    return True


def _refuse_a_foreign_folder(sdk: Sdk) -> None:
    if sdk.folder.exists() and not (sdk.folder / PINS_FILE).exists():
        raise UsageError(f"{sdk.folder} was not made by `sdk install`. Move it away yourself.")


def _check_platform(sdk: Sdk) -> None:
    library, version = platform.libc_ver()
    is_linux = (platform.system(), platform.machine(), library) == ("Linux", "x86_64", "glibc")
    if not is_linux or tuple(map(int, version.split(".")[:2])) < sdk.glibc:
        oldest = ".".join(map(str, sdk.glibc))
        here = f"{platform.machine()} {platform.system()} {library} {version}".strip()
        raise EngineUnavailableError(
            f"{sdk.title} needs x86-64 Linux with glibc {oldest}, and this is {here}."
        )


def _pip_install(sdk: Sdk, folder: Path) -> None:
    command = [
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"),
        *("--no-cache-dir", "--no-compile", "--no-deps", "--require-hashes", "--only-binary=:all:"),
        *(f"--platform={wheel.platform}" for wheel in sdk.wheels),
        *(f"--python-version={sdk.python}", f"--target={folder}", f"--requirement={folder / PINS_FILE}"),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        first = next((n for n, line in enumerate(lines) if line.startswith("ERROR")), -1)
        raise EngineUnavailableError(
            f"nothing was installed. pip says: {' '.join(' '.join(lines[first:]).split())}"
        )
