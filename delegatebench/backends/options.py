"""How a delegate option is declared. The schema, the docs and the report's notes come from this."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag, StrEnum
from typing import Any, TypeAlias

OptionValues: TypeAlias = Mapping[str, Any]


class Effect(StrEnum):
    SUPPORT = "support"
    NUMERICS = "numerics"
    START_UP = "start-up"
    MEMORY = "memory"
    SCHEDULING = "scheduling"
    DIAGNOSTICS = "diagnostics"


class Where(StrEnum):
    """Where on this host an option acts."""

    PREDICTION = "prediction"
    NUMPY = "numpy"
    LITERT = "litert"
    TFLITE_RUNTIME = "tflite-runtime"
    TFLITE_MICRO = "tflite-micro"


@dataclass(frozen=True)
class Option:
    """`type` is bool, int, str, Path, a Literal, an IntFlag, list[...] of those, or a dict of scalars.

    Values are plain JSON: a flag set is an int, and a Path a str that may be relative or start with `~`.
    A None default makes it optional.
    """

    name: str
    type: Any
    default: Any
    upstream: str  # Its name in upstream's source.
    doc: str
    changes: tuple[Effect, ...] = ()  # Empty: upstream accepts it and ignores it.
    acts_on: tuple[Where, ...] = ()  # Empty: only on the device.
    minimum: int | None = None
    maximum: int | None = None
    prefixes: tuple[str, ...] = ()  # What upstream puts before an enum value or a flag's name.
    keywords: tuple[str, ...] = ()  # Values of a Path that are not paths, such as ":memory".
    is_library: bool = False  # A Path that may also be a bare name, for the system's loader to find.

    @property
    def is_flags(self) -> bool:
        return isinstance(self.type, type) and issubclass(self.type, IntFlag)

    def spelled(self, value: Any) -> str:
        """As --set takes it, with flags by name."""
        if self.is_flags and isinstance(value, int):
            return ",".join(str(flag.name).lower() for flag in self.type if flag & value) or "0"
        return value if isinstance(value, str) else json.dumps(value)

    @property
    def device_only(self) -> bool:
        return not self.acts_on
