"""Running a vendor's compiler. It is native code that may crash or hang, so it gets a process of its own."""

import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from delegatebench.errors import EngineTimeoutError, EngineUnavailableError
from delegatebench.model import Model
from delegatebench.model.writer import save_model
from delegatebench.termination import cleaning_up_if_terminated

MODEL_FILE = "model.tflite"
TIMEOUT_SECS = 900


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def crash(self) -> str | None:
        """The signal that ended it, in words."""
        return signal.strsignal(-self.status) if self.status < 0 else None

    @property
    def last_line(self) -> str:
        return " ".join((self.stderr or self.stdout).strip().splitlines()[-1:])


def package_revision(package: str, title: str, extra: str) -> str:
    """For a compiler that one of our extras installs."""
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError as cause:
        fix = f"Install it with: pip install 'delegatebench[{extra}]'"
        raise EngineUnavailableError(f"{title} is not installed.", fix=fix) from cause


@contextmanager
def folder_with(model: Model) -> Iterator[Path]:
    """A temporary folder that holds the model as MODEL_FILE."""
    with cleaning_up_if_terminated(), TemporaryDirectory(prefix="delegatebench-") as name:
        save_model(model, Path(name, MODEL_FILE))
        yield Path(name)


def run_compiler(
    title: str,
    command: Sequence[str],
    folder: Path,
    *,
    environment: Mapping[str, str] | None = None,
    one_log: bool = False,
) -> Finished:
    """With `one_log`, stderr goes to stdout, in the order in which it was written."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if one_log else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECS,
        )
    except subprocess.TimeoutExpired as cause:
        raise EngineTimeoutError(f"{title} did not finish in {TIMEOUT_SECS} s.") from cause
    except OSError as cause:
        raise EngineUnavailableError(f"{title} cannot be started: {cause.strerror}.") from cause
    return Finished(done.returncode, done.stdout, done.stderr or "")
