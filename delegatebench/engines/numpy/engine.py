"""Executes a predicted plan in our kernels."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine, EngineRequest, ProfileRow
from delegatebench.engines.numpy.compiler import State, compile_programs
from delegatebench.engines.numpy.memory import refuse_if_too_large
from delegatebench.engines.numpy.profiler import profile_rows
from delegatebench.engines.numpy.threads import BlasThreads
from delegatebench.errors import EngineError
from delegatebench.kernels.context import Keep, keep_nothing
from delegatebench.kernels.registry import declared_kernels
from delegatebench.model import Array, Shape
from delegatebench.partitioning.planner import predict


def unavailable(config: Config, allow_library: bool) -> None:
    return None


def create(request: EngineRequest) -> Engine:
    return NumpyEngine(request)


@dataclass(frozen=True)
class _Resized(Binding):
    """The same model and config, with the shapes of the inputs that were really given."""

    shapes: Sequence[Shape]

    @cached_property
    def resized_inputs(self) -> dict[int, Shape]:
        declared = self.entry.subgraph.inputs
        return {n: shape for n, shape in enumerate(self.shapes) if shape != declared[n].shape}


class NumpyEngine(Engine):
    def __init__(self, request: EngineRequest) -> None:
        super().__init__(request)
        self.runtime = f"numpy {np.__version__}"
        self.invoke = self._invoke
        self._threads = BlasThreads(self.binding.config.threads)
        self._state = State()
        self._inputs: list[Array] = []
        self._outputs: list[Array] | None = None
        declared_kernels()  # Imports are not start-up time.
        started = time.perf_counter()
        self._prepare(self.binding)
        self.init_ms = (time.perf_counter() - started) * 1e3

    def _prepare(self, binding: Binding, keep: Keep = keep_nothing) -> None:
        refuse_if_too_large(binding)
        plan = predict(binding, advise=False)
        with self._threads, np.errstate(all="ignore"):
            self._programs = compile_programs(binding, plan, self._state, keep)
        self._plan, self._shapes = plan, binding.input_shapes
        self._main = self._programs[binding.entry.subgraph.index]

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        if (shapes := [value.shape for value in inputs]) != self._shapes:
            self._prepare(_Resized(self.binding.model, self.binding.config, shapes))
        self._inputs = [np.asarray(value, order="C") for value in inputs]

    def _invoke(self) -> None:
        self._outputs = None
        # Overflow and 0/0 give what they give in the runtime, with no warning.
        with self._threads, np.errstate(all="ignore"):
            self._outputs = self._main(self._inputs)

    def outputs(self) -> list[Array]:
        if self._outputs is None:
            raise EngineError("the numpy engine has no outputs, since its last inference did not finish.")
        return [output.copy() for output in self._outputs]

    def replay(self, inputs: Sequence[Array], observed: Mapping[int, Array]) -> dict[int, Array]:
        """The outputs of every node of the entry subgraph that is not folded, by tensor index.

        Each node reads the `observed` value of an input where there is one, and otherwise ours. Constants,
        variables and resource handles are always ours. Variables advance, as in any inference.
        """
        self.set_inputs(inputs)
        with self._threads, np.errstate(all="ignore"):
            return self._main.replay(self._inputs, observed)

    def placement(self) -> None:
        return None

    def profile(self, inputs: Sequence[Array], runs: int) -> list[ProfileRow]:
        self.set_inputs(inputs)
        return profile_rows(self._programs.values(), self._plan, self._invoke, runs)
