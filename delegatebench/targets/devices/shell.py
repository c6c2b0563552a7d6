"""A device's shell. Scripts are one line of POSIX sh, in which every name is quoted."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

from delegatebench.errors import DeviceError
from delegatebench.targets.devices.session import MAX_OUTPUT_BYTES, RemoteScript

COMMAND_SECS = 120.0
# Neither client tells a script's status from its own, and login scripts may print anything.
BEGIN, STATUS = "delegatebench:begin", "delegatebench:status"
REPORT_STATUS = f"""printf '\\n%s %s\\n' {STATUS} $?"""


class Reply(NamedTuple):
    status: int
    text: str  # Its output and its errors.


@dataclass(frozen=True)
class Payload:
    """A file to send."""

    name: str
    content: memoryview
    sha256: str
    file: str | None = None  # On this host, if one holds just that.


class Shell(ABC):
    kind: Literal["ssh", "adb"]
    folder: str  # Where we work there, as a word for its shell.
    reconnect: str  # The next step after a dropped connection.
    turn: RemoteScript | None = (
        None  # It holds the device for us. Once it has ended, another may be using it.
    )

    @abstractmethod
    def _command(self, script: str) -> list[str]: ...

    @abstractmethod
    def push(self, payload: Payload, path: str) -> Reply: ...

    def close(self) -> None:  # noqa: B027
        """Ends the connection."""

    def command(self, script: str) -> list[str]:
        """What runs the script, from this host."""
        if self.turn and self.turn.process.poll() is not None:
            raise self.dropped(self.turn.errors.text())
        return self._command(f"umask 077; export LC_ALL=C; {script}")

    def start(self, script: str, max_bytes: int = MAX_OUTPUT_BYTES) -> RemoteScript:
        return RemoteScript(self.command(f"echo; echo {BEGIN}; ({script}) 2>&1; {REPORT_STATUS}"), max_bytes)

    def finish(self, session: RemoteScript, timeout: float) -> Reply:
        """Raises TimeoutError."""
        lines: list[str] = []
        for line in session.lines(timeout):
            if (status := status_in(line)) is not None:
                start = lines.index(BEGIN) + 1 if BEGIN in lines else 0
                return Reply(status, "\n".join(lines[start:]).strip("\n"))
            lines.append(line)
        session.close()
        raise self.dropped(session.errors.text())

    def run(self, script: str, timeout: float = COMMAND_SECS, max_bytes: int = MAX_OUTPUT_BYTES) -> Reply:
        try:
            with self.start(script, max_bytes) as session:
                return self.finish(session, timeout)
        except TimeoutError:
            raise self.silent(timeout) from None

    def dropped(self, said: str) -> DeviceError:
        return DeviceError(f"the connection to the device dropped{quoted(said)}. {self.reconnect}")

    def silent(self, secs: float) -> DeviceError:
        return DeviceError(f"the device gave no answer in {secs:g} s. {self.reconnect}")


def status_in(line: str) -> int | None:
    mark, _, status = line.partition(" ")
    return int(status) if mark == STATUS and status.isdecimal() and len(status) < 5 else None


def quoted(said: str) -> str:
    """The last line of what a program said, to follow a clause."""
    lines = said.strip().splitlines()
    return f" ({lines[-1][:300].strip().rstrip('.')})" if lines else ""


def path_word(path: str) -> str:
    """A path of the device's, as a word for its shell. Only a leading `~/` means anything."""
    return f'"$HOME"/{shlex.quote(path[2:])}' if path.startswith("~/") else shlex.quote(path)


def while_connected(command: str) -> str:
    """A script that runs one program, and kills it as soon as the session's input ends."""
    job = f"{command} </dev/null 3<&- & job=$!"
    guard = "(trap '' HUP; read -r line <&3; kill -9 $job) >/dev/null 2>&1 & guard=$!"
    return f"{{ {job}; {guard}; wait $job; status=$?; kill -9 $guard; }} 3<&0; exit $status"
