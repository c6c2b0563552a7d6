"""Which unknown lengths can have only their stored value, because the model fails on any other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from delegatebench.rewrite.sizes.extents import Extent, Open, stored, symbols_of


class Pins:
    def __init__(self) -> None:
        self._pinned: set[int] = set()
        self._free: set[int] = set()  # Never pinned: their stored value may be only a placeholder.
        self._waiting: dict[int, list[tuple[set[int], list[int]]]] = defaultdict(list)  # By premise.

    def resolved(self, extent: Extent) -> Extent:
        if isinstance(extent, int):
            return extent
        symbols = tuple(symbol for symbol in extent.symbols if symbol not in self._pinned)
        return Open(extent.stored, symbols) if symbols else extent.stored

    def leave_free(self, extents: Iterable[Extent]) -> None:
        self._free.update(symbols_of(extents))

    def pin(self, extents: Sequence[Extent]) -> None:
        self.imply([], extents)

    def equate(self, one: Extent, other: Extent) -> None:
        if one != other and stored(one) == stored(other):
            self.imply([one], [other])
            self.imply([other], [one])

    def derived(self, length: int, sources: Sequence[Extent], *, is_one_to_one: bool = False) -> Extent:
        """A length that follows from the sources. Where each value has one cause, pinning it pins them."""
        if not (symbols := symbols_of(sources)):
            return length
        extent = Open.new(length)
        if not self._free.isdisjoint(symbols):
            self.leave_free([extent])
        self.imply(sources, [extent])
        if is_one_to_one:
            self.imply([extent], sources)
        return extent

    def imply(self, premises: Sequence[Extent], conclusions: Sequence[Extent]) -> None:
        missing, concluded = set(symbols_of(premises)) - self._pinned, symbols_of(conclusions)
        for symbol in missing:
            self._waiting[symbol].append((missing, concluded))
        pending = [] if missing else [concluded]
        while pending:
            symbols = pending.pop()
            for symbol in set(symbols) - self._pinned if self._free.isdisjoint(symbols) else ():
                self._pinned.add(symbol)
                for rest, follows in self._waiting.pop(symbol, ()):
                    rest.remove(symbol)
                    if not rest:
                        pending.append(follows)
