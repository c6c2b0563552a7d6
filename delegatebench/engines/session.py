"""A model prepared on one engine, in this process."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.engines.registry import create_engine
from delegatebench.errors import InputError, UsageError
from delegatebench.inputs.checking import checked_input
from delegatebench.model import Array, Model
from delegatebench.model.entry import Entry
from delegatebench.model.reader import read_bytes
from delegatebench.model.streaming import mapping_of
from delegatebench.notices import Notice


class Session:
    """Keeps variables between calls, and never overwrites arrays that it was given or has returned."""

    def __init__(
        self, model: Model, config: Config, engine: str = "numpy", *, allow_library: bool = False
    ) -> None:
        binding = _with_its_own_model(Binding(model, config))
        self._signature = config.signature
        self._engine: Engine | None = create_engine(engine, binding, allow_library=allow_library)
        self.warnings: list[Notice] = self._engine.notices

    def run(
        self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike], *, signature: str | None = None
    ) -> list[Array]:
        """Inputs are a list in graph order, or a dict by name. Outputs are in graph order."""
        if self._engine is None:
            raise UsageError("the session is closed.")
        self._engine.select(self._signature if signature is None else signature)
        binding = self._engine.binding
        values = _in_graph_order(binding.entry, inputs)
        self._engine.set_inputs(list(map(checked_input, values, binding.input_tensors)))
        self._engine.invoke()
        return self._engine.outputs()

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
            self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _with_its_own_model(binding: Binding) -> Binding:
    """A session lives long, and the file that a model is mapped from may be rewritten meanwhile."""
    model = binding.model
    if mapping_of(model.source.data) or model.source.made_from:
        content = model.source.as_bytes()
        model.source.check_intact()
        model = read_bytes(content, model.source.label)
    return Binding(model, binding.config.here())


def _in_graph_order(
    entry: Entry, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike]
) -> Sequence[ArrayLike]:
    if isinstance(inputs, np.ndarray):
        raise InputError("pass a list of inputs, such as session.run([image]), not a bare array.")
    given = len(inputs)
    if isinstance(inputs, Mapping):
        by_position = {entry.input_position(str(name)): value for name, value in inputs.items()}
        inputs = [value for _, value in sorted(by_position.items())]
    if not given == len(inputs) == len(entry.subgraph.inputs):
        names = entry.input_names
        raise InputError(f"the model takes {len(names)} inputs, once each ({', '.join(names)}); got {given}.")
    return inputs
