"""Our private folder on a device: whose turn it is, and the files that we have sent.

Each file lies in `files/SHA256/`, and gets there only once the device has computed that same hash.
"""

import hashlib
import re
import shlex
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from delegatebench.errors import DeviceError
from delegatebench.model.graph import Source
from delegatebench.progress import announce
from delegatebench.targets.devices.shell import COMMAND_SECS, Payload, Shell, quoted

MAX_CACHE_BYTES = 2 << 30
MAX_CACHE_ENTRIES = 500
TURN_SECS = 1800.0

_TOOLS = ("flock", "sha256sum", "base64")
_BUSY, _OURS = "delegatebench:busy", "delegatebench:ours"
_RETRY_SECS = 0.5
_ENTRY = re.compile(r"^(\d{1,15})\s+([0-9a-f]{64})$", re.MULTILINE)
_SLOWEST_HASH = 2e6  # Bytes a second.
_FULL = ("No space left", "quota exceeded")


def payload_of(name: str, content: bytes, file: str | None = None) -> Payload:
    return Payload(name, memoryview(content), hashlib.sha256(content).hexdigest(), file)


def model_payload(source: Source) -> Payload:
    return Payload(
        "model.tflite", source.content, source.sha256, source.file if source.is_at_its_path() else None
    )


class Workspace:
    def __init__(self, shell: Shell) -> None:
        self.shell, self.folder = shell, _private_folder(shell)
        self._sent: set[tuple[str, str]] = set()
        self._kept: set[str] = set()  # For the whole command.
        self._recent: deque[set[str]] = deque(maxlen=3)  # Some worker may be about to open these.
        self._placed: dict[Path, str] = {}
        self._placing = threading.RLock()

    def take_turn(self) -> None:
        """The kernel holds the lock for as long as the session lives, so it is never left behind."""
        wait = f"until flock -n 2; do echo {_BUSY}; read -r line || exit; done; echo {_OURS}; read -r line"
        session = self.shell.turn = self.shell.start(f"{{ {wait}; }} 2>>{self._word('lock')}")
        deadline = time.monotonic() + TURN_SECS
        try:
            for line in session.lines(TURN_SECS + COMMAND_SECS):
                if line == _OURS:
                    return
                if line == _BUSY and time.monotonic() > deadline:
                    raise DeviceError(
                        f"another run has held the device for {TURN_SECS / 60:g} minutes. Let it finish, or "
                        f"end the process there that has {self.folder}/lock open."
                    )
                if line == _BUSY:
                    announce("Waiting for another run on the device to finish")
                    time.sleep(_RETRY_SECS)
                    session.write(b"\n")
        except TimeoutError:
            raise self.shell.silent(TURN_SECS) from None
        raise self.shell.dropped(session.errors.text())

    def end_turn(self) -> None:
        if self.shell.turn:
            self.shell.turn.close()

    def place(self, *payloads: Payload, keep: bool = False) -> list[str]:
        """Their paths on the device. Only those that it lacks are sent."""
        with self._placing:
            entries = {payload.sha256 for payload in payloads}
            if keep:
                self._kept |= entries
            self._recent.append(entries)
            for payload in payloads:
                if (payload.sha256, payload.name) not in self._sent and not self._has(payload):
                    self._send(payload)
                self._sent.add((payload.sha256, payload.name))
        return [f"{self.folder}/files/{payload.sha256}/{payload.name}" for payload in payloads]

    def place_if_here(self, path: Path) -> str:
        """A file on this host is sent. Any other path, and a bare name, is the device's own."""
        if not (path.is_absolute() and path.is_file()):
            return path.as_posix()
        if path not in self._placed:
            try:
                payload = payload_of(path.name, path.read_bytes(), str(path))
            except OSError as cause:
                raise DeviceError(f"cannot read {path} to send it: {cause.strerror}.") from cause
            (self._placed[path],) = self.place(payload, keep=True)
        return self._placed[path]

    def scratch(self, key: str) -> str:
        """A folder for what a delegate caches. It counts towards the bound, as any file does."""
        entry = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
        with self._placing:
            if entry not in self._kept:
                self._kept.add(entry)
                self._must(f"mkdir -p {self._word('files', entry)} && touch {self._word('files', entry)}")
        return f"{self.folder}/files/{entry}"

    def _has(self, payload: Payload) -> bool:
        """A power cut can leave a file short."""
        file = self._word("files", payload.sha256, payload.name)
        is_whole = f"[ -f {file} ] && [ $(wc -c <{file}) = {len(payload.content)} ]"
        return not self.shell.run(f"{is_whole} && touch {self._word('files', payload.sha256)}").status

    def _send(self, payload: Payload) -> None:
        size, partial = len(payload.content), self._word("partial")
        self._evict(MAX_CACHE_BYTES - size)
        reply = self.shell.push(payload, f"{self.folder}/partial")
        if reply.status and _is_full(reply.text) and self._evict(0):
            reply = self.shell.push(payload, f"{self.folder}/partial")
        if reply.status:
            self.shell.run(f"rm -f {partial}")  # If it was the connection, this says so.
            raise self._not_written(reply.text, f"{payload.name} ({size / 1e6:,.1f} MB)")
        if (
            payload.sha256
            not in self.shell.run(f"sha256sum <{partial}", COMMAND_SECS + size / _SLOWEST_HASH).text
        ):
            self.shell.run(f"rm -f {partial}")
            raise DeviceError(
                f"{payload.name} arrived damaged. Check the device's storage, and run this again."
            )
        entry, file = self._word("files", payload.sha256), self._word("files", payload.sha256, payload.name)
        self._must(f"mkdir -p {entry} && chmod 700 {partial} && mv -f {partial} {file}")

    def _evict(self, room: int) -> bool:
        """Removes what was used longest ago, until the rest fit in `room` bytes. Says if there was any."""
        sizes = 'set -- $(ls -t) && [ $# != 0 ] && du -sk -- "$@"'  # The last used comes first.
        listing = f"cd {self._word('files')} && rm -f ../partial && {sizes}"
        found = [(entry, int(kb) * 1024) for kb, entry in _ENTRY.findall(self.shell.run(listing).text)]
        needed, total, count = self._kept.union(*self._recent), sum(size for _, size in found), len(found)
        old = []
        for entry, size in reversed(found):
            if entry not in needed and (total > room or count >= MAX_CACHE_ENTRIES):
                old.append(entry)
                total, count = total - size, count - 1
        self._sent = {sent for sent in self._sent if sent[0] not in old}
        for batch in _batches(old):
            self._must(f"cd {self._word('files')} && rm -rf {' '.join(batch)}")
        return bool(old)

    def _must(self, script: str) -> None:
        if (reply := self.shell.run(script)).status:
            raise self._not_written(reply.text, "a file")

    def _not_written(self, said: str, what: str) -> DeviceError:
        if _is_full(said):
            return DeviceError(
                f"the device's disk is full, with no room for {what}. Free some in {self.folder}."
            )
        return DeviceError(f"cannot write {what} in {self.folder}{quoted(said)}. Check that folder.")

    def _word(self, *parts: str) -> str:
        return shlex.quote("/".join((self.folder, *parts)))


def _private_folder(shell: Shell) -> str:
    tools = (
        f"for tool in {' '.join(_TOOLS)}; do command -v $tool >/dev/null || {{ echo $tool; exit 90; }}; done"
    )
    is_ours = '[ -O "$folder" ] && [ ! -L "$folder" ] || exit 91'
    made = f'folder={shell.folder}; mkdir -p "$folder" || exit; {is_ours}'
    status, text = shell.run(f'{tools}; {made}; cd "$folder" && chmod 700 . && mkdir -p files && pwd')
    if status == 90:
        raise DeviceError(f"the device has no {text}. It needs Android 8, or Linux with {', '.join(_TOOLS)}.")
    if status == 91:
        raise DeviceError(f"{shell.folder} on the device is a link or another user's. Remove it.")
    if status and _is_full(text):
        raise DeviceError("the device's disk is full. Free some room there.")
    if status or not text.startswith("/"):
        raise DeviceError(f"cannot make {shell.folder} on the device{quoted(text)}. Make it writable.")
    return text


def _is_full(said: str) -> bool:
    return any(words in said for words in _FULL)


def _batches(entries: Sequence[str]) -> list[Sequence[str]]:
    """Short enough for any command line."""
    return [entries[start : start + 40] for start in range(0, len(entries), 40)]
