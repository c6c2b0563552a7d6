"""A phone, through the `adb` on PATH."""

import os
import shlex
import shutil
import tempfile
import time
from contextlib import ExitStack

from delegatebench.errors import DeviceError
from delegatebench.model.streaming import streamed
from delegatebench.progress import advance
from delegatebench.targets.devices.session import RemoteScript
from delegatebench.targets.devices.shell import COMMAND_SECS, Payload, Reply, Shell, quoted

_SETTLING = ("authorizing", "connecting")
_SETTLE_SECS = 10.0
_POLL_SECS = 1.0
_NEXT_STEPS = {
    "unauthorized": "Unlock it, and accept the prompt to allow USB debugging.",
    "offline": "Run `adb reconnect offline`, or plug it in again.",
    "no permissions": "Add a udev rule for it, and join the plugdev group.",
    **dict.fromkeys(_SETTLING, "Plug it in again."),
}


class Adb(Shell):
    kind = "adb"
    folder = "/data/local/tmp/delegatebench"
    reconnect = "Check the cable and `adb devices`, and run this again."

    def __init__(self, serial: str | None) -> None:
        if not shutil.which("adb"):
            raise DeviceError("there is no adb on PATH. Install Android's SDK Platform Tools.")
        serial = serial or os.environ.get("ANDROID_SERIAL")
        deadline = time.monotonic() + _SETTLE_SECS
        while (phone := _chosen(_phones(), serial))[1] in _SETTLING and time.monotonic() < deadline:
            time.sleep(_POLL_SECS)
        self._serial, state = phone
        if state != "device":
            state = next((known for known in _NEXT_STEPS if state.startswith(known)), state[:40])
            step = _NEXT_STEPS.get(state, "Start Android on it.")
            raise DeviceError(f'adb lists the phone {self._serial} as "{state}". {step}')

    def push(self, payload: Payload, path: str) -> Reply:
        with ExitStack() as stack:
            if (file := payload.file) is None:
                file = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "file")
                with open(file, "wb") as stream:
                    stream.writelines(streamed([payload.content]))
            session = stack.enter_context(RemoteScript(["adb", "-s", self._serial, "push", file, path]))
            stack.callback(session.process.terminate)  # It does not watch its input.
            said = self._follow(session, payload, path)
            return Reply(session.process.wait(), "\n".join([*said, session.errors.text()]))

    def _follow(self, session: RemoteScript, payload: Payload, path: str) -> list[str]:
        """adb shows progress only on a terminal, so we watch the file grow."""
        said: list[str] = []
        sent, total, last_change = 0, max(1, len(payload.content) // 1000), time.monotonic()
        while time.monotonic() - last_change < COMMAND_SECS:
            advance(f"Sending {payload.name}, in kB", min(sent, total), total)
            try:
                said.extend(session.lines(_POLL_SECS))
                return said
            except TimeoutError:
                size = self.run(f"stat -c %s {shlex.quote(path)}").text
            if size.isdecimal() and int(size) // 1000 != sent:
                sent, last_change = int(size) // 1000, time.monotonic()
        raise self.silent(COMMAND_SECS)

    def _command(self, script: str) -> list[str]:
        """adb joins its arguments without quoting them, so the script is one."""
        return ["adb", "-s", self._serial, "shell", script]


def _phones() -> list[tuple[str, str]]:
    """Each one's serial and state."""
    with RemoteScript(["adb", "devices"]) as session:
        try:
            lines = list(session.lines(COMMAND_SECS))
        except TimeoutError:
            raise DeviceError("`adb devices` gave no answer. Run `adb kill-server`, and try again.") from None
    if session.process.returncode:
        raise DeviceError(f"`adb devices` failed{quoted(session.errors.text())}. Make it work first.")
    return [(serial, state) for serial, tab, state in (line.partition("\t") for line in lines) if tab]


def _chosen(phones: list[tuple[str, str]], serial: str | None) -> tuple[str, str]:
    matching = [phone for phone in phones if serial in (None, phone[0])]
    if len(matching) == 1:
        return matching[0]
    serials = ", ".join(each for each, _ in phones)
    if not phones:
        raise DeviceError(
            "adb sees no phone. Plug one in, and turn on USB debugging in its developer options."
        )
    if not matching:
        raise DeviceError(
            f"adb sees no phone {serial}. It sees {serials}: name one with --device adb:SERIAL."
        )
    raise DeviceError(f"adb sees several phones: {serials}. Name one with --device adb:SERIAL.")
