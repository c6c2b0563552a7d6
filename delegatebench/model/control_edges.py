"""The ordering constraints that a converter stores beside the data edges."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from delegatebench.model.graph import Model

METADATA_KEY = "model_control_dependencies"
FORMAT_VERSION = 1

ControlEdges: TypeAlias = Sequence[tuple[int, int]]  # Node before, node after.


def stored_control_edges(model: Model) -> Sequence[ControlEdges | None]:
    """Per subgraph. None where the metadata is absent or does not parse: the runtime then ignores it."""
    absent = [None] * len(model.subgraphs)
    numbers = _varints(model.metadata.get(METADATA_KEY, b""))
    try:
        if next(numbers) != FORMAT_VERSION or next(numbers) != len(model.subgraphs):
            return absent
        stored = [[(next(numbers), next(numbers)) for _ in range(next(numbers))] for _ in model.subgraphs]
    except StopIteration:
        return absent
    if next(numbers, None) is not None:
        return absent
    # Node indices are stored doubled, with the sign in the lowest bit.
    return [
        [(a // 2, b // 2) for a, b in edges if not (a | b) & 1 and max(a, b) // 2 < len(subgraph.nodes)]
        for edges, subgraph in zip(stored, model.subgraphs, strict=True)
    ]


def encode_control_edges(subgraphs: Sequence[ControlEdges]) -> memoryview:
    numbers = [FORMAT_VERSION, len(subgraphs)]
    for edges in subgraphs:
        numbers += [len(edges), *(2 * index for edge in edges for index in edge)]
    encoded = bytearray()
    for number in numbers:
        while number >= 0x80:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return memoryview(bytes(encoded))


def _varints(data: bytes | memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << min(shift, 32), shift + 7
        if byte < 0x80:
            yield value & 0xFFFFFFFF
            value = shift = 0
