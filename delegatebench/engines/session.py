"""A model prepared on one engine, in this process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine, EngineRequest
from delegatebench.engines.registry import create_engine
from delegatebench.errors import InputError, UsageError
from delegatebench.inputs.checking import checked_input
from delegatebench.model import Array, Model
from delegatebench.notices import Notice


class Session:
    """Keeps variables between calls, and never overwrites arrays that it was given or has returned."""

    def __init__(
        self, model: Model, config: Config, engine: str = "numpy", *, allow_library: bool = False
    ) -> None:
        binding = Binding(model, config)
        self._entry = binding.entry
        declared = zip(binding.entry.subgraph.inputs, binding.input_shapes, strict=True)
        self._inputs = [replace(tensor, shape=shape) for tensor, shape in declared]
        self._engine: Engine | None = create_engine(engine, EngineRequest(binding, allow_library))
        self.warnings: list[Notice] = self._engine.notices

    def run(self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> list[Array]:
        """Inputs are a list in graph order, or a dict by name. Outputs are in graph order."""
        if self._engine is None:
            raise UsageError("the session is closed.")
        pairs = zip(self._in_graph_order(inputs), self._inputs, strict=True)
        self._engine.set_inputs([checked_input(value, tensor) for value, tensor in pairs])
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

    def _in_graph_order(self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> Sequence[ArrayLike]:
        if isinstance(inputs, np.ndarray):
            raise InputError("pass a list of inputs, such as session.run([image]), not a bare array.")
        given = len(inputs)
        if isinstance(inputs, Mapping):
            by_position = {self._entry.input_position(str(name)): value for name, value in inputs.items()}
            inputs = [value for _, value in sorted(by_position.items())]
        if not given == len(inputs) == len(self._inputs):
            names = self._entry.input_names
            raise InputError(
                f"the model takes {len(names)} inputs, once each ({', '.join(names)}); got {given}."
            )
        return inputs
