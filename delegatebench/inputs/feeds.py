"""A feed gives a binding its inputs, a sample at a time. The user's data is one, and so is each generator."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.labels import Labels
from delegatebench.inputs.real_values import is_real, to_real, to_stored
from delegatebench.inputs.values import generates_inputs
from delegatebench.model import Array
from delegatebench.notices import Notice


class Feed(ABC):
    dataset: Dataset | None = None  # None: the inputs are made up, or given one by one.
    labels: Labels | None = None

    def __init__(self, binding: Binding, count: int) -> None:
        self.binding, self._count = binding, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[list[Array]]:
        return map(self.stored, range(len(self)))

    @abstractmethod
    def stored(self, index: int) -> list[Array]:
        """In graph order, as the model takes them."""

    def real(self, index: int) -> list[Array]:
        """The same in real values, which another model can take too."""
        return list(map(to_real, self.stored(index), self.binding.input_tensors))

    def name(self, index: int) -> str:
        return f"generated {index}" if generates_inputs(self.binding) else "the given input"

    @property
    def readings(self) -> Sequence[str]:
        """How the files that were read so far became inputs."""
        return ()

    @property
    def notices(self) -> Iterable[Notice]:
        return ()


class Recorded(Feed):
    """The inputs of some decode steps, each with the cache that a sequence had built by then."""

    def __init__(self, binding: Binding, calls: Sequence[list[Array]]) -> None:
        super().__init__(binding, len(calls))
        self.calls = calls

    def stored(self, index: int) -> list[Array]:
        return self.calls[index]

    def name(self, index: int) -> str:
        return f"state {index} of the sequence"


class Retyped(Feed):
    """Another feed's real values, for a model whose inputs have other types."""

    def __init__(self, binding: Binding, feed: Feed) -> None:
        super().__init__(binding, len(feed))
        self._feed, self.dataset, self.labels = feed, feed.dataset, feed.labels

    def stored(self, index: int) -> list[Array]:
        return list(map(to_stored, self._feed.real(index), self.binding.input_tensors))


class Blank(Feed):
    """Another feed's first sample with zero for every real value, and then as it is.

    The answer to zeros may itself be zero, so it takes a real one to say how large an error is.
    """

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.binding, 2)
        self._feed = feed

    def stored(self, index: int) -> list[Array]:
        return [
            to_stored(np.zeros(value.shape, np.float32), tensor) if is_real(tensor) and not index else value
            for value, tensor in zip(self._feed.stored(0), self.binding.input_tensors, strict=True)
        ]

    def name(self, index: int) -> str:
        return self._feed.name(0) if index else "a blank input"


def feed_of(binding: Binding) -> Feed | None:
    return binding.data if isinstance(binding.data, Feed) else None


def dataset_of(binding: Binding) -> Dataset | None:
    feed = feed_of(binding)
    return feed.dataset if feed else None


def evenly(total: int, count: int) -> range | list[int]:
    """Indices of `count` samples. Data is often sorted by class, so its start is no sample of it."""
    return range(total) if count >= total else [index * total // count for index in range(count)]
