"""Executes a predicted plan in our kernels."""

import gc
import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from delegatebench import codes
from delegatebench.analysis.node_labels import shared_label
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import CacheReport, Engine, ProfileRow
from delegatebench.engines.link import Link
from delegatebench.engines.numpy.compiler import Partitions, State, compile_programs
from delegatebench.engines.numpy.memory import refuse_if_too_large, reuse_freed_memory
from delegatebench.engines.numpy.profiler import profile_rows
from delegatebench.engines.numpy.program import Program
from delegatebench.engines.numpy.threads import BlasThreads
from delegatebench.engines.numpy.unheld import WeightBudget
from delegatebench.engines.numpy.weight_cache import cache_path, load_through_cache
from delegatebench.errors import EngineError
from delegatebench.kernels.context import Keep, keep_nothing
from delegatebench.kernels.registry import declared_kernels
from delegatebench.model import Array, Shape, Tensor
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict, predicted_partitions

_UNHELD = Notice(
    codes.WEIGHTS_UNHELD,
    "The numpy engine unpacks most of these weights on each inference, and its time includes that.",
)


def unavailable(config: Config, allow_library: bool, link: Link) -> None:
    return None


def create(binding: Binding, profile: bool, link: Link) -> Engine:
    return NumpyEngine(binding, profile)


@dataclass(frozen=True, eq=False)
class _Resized(Binding):
    """The same model and config, with the shapes of the inputs that were really given."""

    shapes: Sequence[Shape]

    @cached_property
    def resized_inputs(self) -> dict[int, Shape]:
        declared = self.entry.subgraph.inputs
        return {n: shape for n, shape in enumerate(self.shapes) if shape != declared[n].shape}


def _plan_that_fits(binding: Binding) -> Partitions:
    refuse_if_too_large(binding)
    return predicted_partitions(binding)


@dataclass(frozen=True)
class _Compiled:
    """One signature, for inputs of these shapes."""

    programs: dict[int, Program]
    binding: Binding
    shapes: list[Shape]
    held_bytes: int


class NumpyEngine(Engine):
    def __init__(self, binding: Binding, profile: bool = False) -> None:
        super().__init__(binding)
        self.runtime = f"numpy {np.__version__}"
        self._threads = BlasThreads(self.binding.config.threads)
        self._entry = self.binding.entry.subgraph.index
        self._compiled: dict[int, _Compiled] = {}  # By entry subgraph.
        self._state = State()
        self._inputs: list[Array] = []
        self._outputs: list[Array] | None = None
        reuse_freed_memory()
        declared_kernels()  # Imports are not start-up time.
        self._start(None if profile else cache_path(self.binding.config))

    def _start(self, cache: Path | None) -> None:
        started = time.perf_counter()
        plan = _plan_that_fits(self.binding)
        planning = time.perf_counter() - started

        def load(keep: Keep) -> float:
            self._compiled.clear()  # Never two copies of the weights.
            started = time.perf_counter()
            self._compile(self.binding, plan, keep)
            self.init_ms = (planning + time.perf_counter() - started) * 1e3
            return self.init_ms

        outcome = cache and load_through_cache(self.binding, cache, load)
        if isinstance(outcome, CacheReport):
            self.cache = outcome
            if outcome.status != "hit" and outcome.cold_init_ms is not None:
                self.init_ms = outcome.cold_init_ms
        else:
            self.notices += [outcome] if outcome else []
            load(keep_nothing)

    def _compile(self, binding: Binding, plan: Partitions, keep: Keep) -> None:
        self._compiled.pop(self._entry, None)
        allowance = WeightBudget()
        allowance.left -= sum(each.held_bytes for each in self._compiled.values())
        before = allowance.left
        with self._threads, np.errstate(all="ignore"):
            programs = compile_programs(binding, plan, self._state, keep, allowance)
        self._compiled[self._entry] = _Compiled(
            programs, binding, binding.input_shapes, before - allowance.left
        )
        if allowance.is_exceeded and _UNHELD not in self.notices:
            self.notices.append(_UNHELD)

    def _enter(self) -> None:
        self._entry, self._outputs = self.binding.entry.subgraph.index, None

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        shapes, compiled = [value.shape for value in inputs], self._compiled.get(self._entry)
        if compiled is None or compiled.shapes != shapes:
            resized = _Resized(self.binding.model, self.binding.config, shapes)
            self._compile(resized, _plan_that_fits(resized), keep_nothing)
        self._inputs = [np.asarray(value, order="C") for value in inputs]

    def invoke(self) -> None:
        self._outputs = None
        # Overflow and 0/0 give what they give in the runtime, with no warning.
        with self._threads, np.errstate(all="ignore"):
            self._outputs = self._compiled[self._entry].programs[self._entry](self._inputs)

    def outputs(self) -> list[Array]:
        if self._outputs is None:
            raise EngineError("the numpy engine has no outputs, since its last inference did not finish.")
        return [output.copy() for output in self._outputs]

    def lend_output(self, position: int) -> Array:
        assert self._outputs is not None
        return self._outputs[position]

    def replay(
        self, inputs: Sequence[Array], observed: Mapping[int, Array], nodes: Container[int] | None = None
    ) -> dict[int, Array]:
        """The outputs of every node of the entry subgraph that is not folded, by tensor index.

        Each node reads the `observed` value of an input where there is one, and otherwise ours. Constants,
        variables and resource handles are always ours. Variables advance, as in any inference.
        With `nodes`, only those run, so what they read must be observed or come from one of them.
        """
        self.set_inputs(inputs)
        with self._threads, np.errstate(all="ignore"):
            return self._compiled[self._entry].programs[self._entry].replay(self._inputs, observed, nodes)

    def computed(self) -> list[Tensor]:
        """The tensors that a replay gives."""
        steps = self._compiled[self._entry].programs[self._entry].steps
        return [tensor for step in steps for tensor in step.node.outputs]

    def placement(self) -> None:
        return None

    def profile(self, inputs: Sequence[Array], runs: int) -> list[ProfileRow]:
        self.set_inputs(inputs)
        compiled = self._compiled[self._entry]
        model, labels = self.binding.model, self.binding.node_labels
        plan = predict(compiled.binding, advise=False, only_place=True)
        return [
            row.model_copy(update={"part": shared_label(model, labels, row.subgraph, row.nodes)})
            for row in profile_rows(compiled.programs.values(), plan, self.invoke, runs)
        ]

    def close(self) -> None:
        self._compiled, self._state = {}, State()
        if _UNHELD in self.notices:
            gc.collect()  # Those nodes and the compiler refer to each other, and to the whole model.
