"""How the host reaches a worker's service, and what a file is called there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from delegatebench.errors import error_type
from delegatebench.model import Array
from delegatebench.model.graph import Source
from delegatebench.model.streaming import gathered, mapping_of
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.runner import RuntimeFailure
from delegatebench.runtime.service import RuntimeService

MAX_MESSAGE_BYTES = 32 << 20  # A larger model is sent in pieces.


class Link(ABC):
    """By default the service is on this host, and sees the same files."""

    @property
    def pid(self) -> int | None:
        """Of its own process on this host."""
        return None

    @abstractmethod
    def request(self, message: Message, expected_secs: float) -> Message: ...

    @abstractmethod
    def close(self) -> None: ...

    def ask(
        self, name: str, arrays: Sequence[Array] = (), expected_secs: float = 0, **fields: Any
    ) -> Message:
        reply = self.request(Message({"request": name, **fields}, arrays), expected_secs)
        if error := reply.fields.get("error"):
            raise error_type(error["code"])(error["problem"], fix=error["fix"])
        if failure := reply.fields.get("failure"):
            raise RuntimeFailure(**failure)
        return reply

    def send_model(self, source: Source) -> None:
        mapping = mapping_of(source.data)
        if not (mapping and source.is_at_its_path()):
            self.ask("model", self.send_content(source), label=source.label)
        elif source.bundled_as:
            member, whole = (np.frombuffer(data, np.uint8) for data in (source.content, mapping))
            span = member.ctypes.data - whole.ctypes.data, member.size
            self.ask("model", label=source.label, path=source.bundled_as[0], span=span)
        else:
            self.ask("model", label=source.label, path=source.file)

    def send_content(self, source: Source) -> list[Array]:
        """Returns a small model, for the next request to carry. A large one is sent ahead of that."""
        if source.size <= MAX_MESSAGE_BYTES:
            return [np.frombuffer(source.as_bytes(), np.uint8)]
        for number, piece in enumerate(gathered(source.parts)):
            self.ask("append", [np.frombuffer(piece, np.uint8)], is_first=number == 0)
        return []

    def library_path(self, path: Path) -> str:
        return str(path)

    def cache_path(self, path: str) -> str:
        return path


class DirectLink(Link):
    """To a service in this process. Nothing is copied."""

    def __init__(self) -> None:
        self.service = RuntimeService()

    def request(self, message: Message, expected_secs: float) -> Message:
        return self.service.answer(message)

    def send_content(self, source: Source) -> list[Array]:
        return [np.frombuffer(source.as_bytes(), np.uint8)]

    def close(self) -> None:
        self.service.on_close()
