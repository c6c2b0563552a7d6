"""What a worker is told to do, as JSON holds it. The host has already read the config and the model."""

from functools import cache
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

CPU, XNNPACK = "cpu", "xnnpack"
# The runtimes' modules.
LITERT, TFLITE_RUNTIME, TFLITE_MICRO = "ai_edge_litert", "tflite_runtime", "tflite_micro"
IN_MEMORY = ":memory"
MAX_RUNS = 10_000_000

Array: TypeAlias = NDArray[Any]
Settings: TypeAlias = dict[str, bool | int | str]


class Carried(TypedDict):
    """A tensor that one call hands to the next. `input` and `output` are positions."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    input: int | None
    output: int | None
    in_place: bool  # The output may be written over the input.


class Call(TypedDict):
    """A signature. Each of its tensors is an index and the name of a numpy type."""

    subgraph: int
    inputs: list[tuple[int, str]]
    outputs: list[tuple[int, str]]
    carried: NotRequired[list[Carried]]


class Library(TypedDict):
    path: str
    options: dict[str, str]  # For the external ABI.
    settings: str  # For the stable ABI: a flatbuffer, in hexadecimal.
    has_settings: bool


class DelegateRequest(TypedDict):
    """A library's, or else one that is part of the runtime, with its settings."""

    backend: str
    library: NotRequired[Library]
    settings: NotRequired[Settings]


class CacheRequest(TypedDict):
    """Where XNNPACK keeps its packed weights."""

    place: int | str | None  # A descriptor, a path or IN_MEMORY.
    shared: str | None
    finalize: str
    provider: str | None
    lock_memory: bool
    model_sha256: str
    facts: dict[str, Any]  # All else that the host knows the weights to depend on.
    hashing_ms: float


class Job(TypedDict):
    backend: str
    subgraphs: int


class InterpreterJob(Job):
    package: str
    threads: int
    call: Call
    shapes: list[tuple[int, ...]]
    resized: list[int]  # The positions of the inputs whose shape is not the file's.
    delegates: list[DelegateRequest]
    default_xnnpack: bool  # The runtime applies its own, after those.
    withheld: list[tuple[int, int]]  # By subgraph and node.
    cache: CacheRequest | None
    logged_operators: int  # How many of XNNPACK's a profile needs room for; 0 without one.


class GpuJob(Job):
    sections: dict[str, Settings]
    cpu_fallback: bool
    calls: list[Call]  # One for each of the model's signatures, which name each tensor by its index.
    subgraph: int


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # It comes with the only runtime that has these types.

        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    return np.dtype(name)
