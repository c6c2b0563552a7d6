"""A board, through the `ssh` on PATH. Every command shares the connection that the first one makes."""

import os
import shlex
import shutil
import sys
import tempfile
from contextlib import ExitStack

from delegatebench.errors import DeviceError
from delegatebench.model.streaming import streamed
from delegatebench.progress import advance
from delegatebench.targets.devices.session import RemoteScript
from delegatebench.targets.devices.shell import BEGIN, COMMAND_SECS, Payload, Reply, Shell, quoted

_LOGIN_SECS = 300.0  # Somebody may be typing a password.
_LONGEST_FOLDER = 60  # A socket's path has about 100 bytes, and ssh adds to ours.
# The user's config applies, but for what would run another command or lend the board anything of ours.
_OPTIONS = (
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ControlPersist=no",
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
)


class Ssh(Shell):
    kind = "ssh"
    folder = '"${XDG_CACHE_HOME:-$HOME/.cache}"/delegatebench'
    reconnect = "Check the board's power and network, and run this again."

    def __init__(self, host: str) -> None:
        if not shutil.which("ssh"):
            raise DeviceError("there is no ssh on PATH. Install OpenSSH's client.")
        self._host, self._options = host, list(_OPTIONS)
        with ExitStack() as stack:
            sharing = []
            if sys.platform != "win32":  # Its ssh cannot share a connection.
                parent = None if len(os.fsencode(tempfile.gettempdir())) < _LONGEST_FOLDER else "/tmp"
                socket = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)), "ssh")
                self._options.append(f'ControlPath="{socket.replace("%", "%%")}"')
                sharing = ["ControlMaster=yes"]
            first = self._ssh(f"echo; echo {BEGIN}; read -r line", *sharing)
            self._await_login(stack.enter_context(RemoteScript(first, may_ask=True)))
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def push(self, payload: Payload, path: str) -> Reply:
        with self.start(f"cat > {shlex.quote(path)}") as session:
            sent, total = 0, len(payload.content)
            for piece in streamed([payload.content]):
                advance(f"Sending {payload.name}, in kB", sent // 1000, max(1, total // 1000))
                if not session.write(piece):
                    break
                sent += len(piece)
            session.end_input()
            try:
                return self.finish(session, COMMAND_SECS)
            except TimeoutError:
                raise self.silent(COMMAND_SECS) from None

    def _command(self, script: str) -> list[str]:
        return self._ssh(script, "ControlMaster=no", "BatchMode=yes")

    def _ssh(self, script: str, *options: str) -> list[str]:
        """The login shell may be any, so it only starts sh."""
        flags = [word for option in (*self._options, *options) for word in ("-o", option)]
        return ["ssh", *flags, "--", self._host, shlex.join(["sh", "-c", script])]

    def _await_login(self, session: RemoteScript) -> None:
        try:
            if BEGIN in session.lines(_LOGIN_SECS):
                return
        except TimeoutError:
            raise self.silent(_LOGIN_SECS) from None
        session.close()
        raise DeviceError(
            f"cannot log in to {self._host}{quoted(session.errors.text())}. "
            f"Make `{shlex.join(['ssh', self._host, 'true'])}` work first."
        )
