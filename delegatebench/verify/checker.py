"""Checking an engine's outputs against the reference, which is the numpy engine on `cpu`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import WORKER_LOST, DelegateBenchError, UnsupportedOpError
from delegatebench.measure.observation import Observation
from delegatebench.model import Array, Op
from delegatebench.model.editing import with_outputs
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.report import Agreement
from delegatebench.targets.choice import check_room
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Replay, Worker
from delegatebench.verify.agreement import (
    CONSTANT_OUTPUT,
    NodeCheck,
    by_index,
    end_to_end,
    is_constant,
    may_drift,
    node_checks,
    reachable_nodes,
)

_RANDOM = (Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, Op.MULTINOMIAL)
_IS_THE_REFERENCE = Agreement(
    ok=True, rule="reference", tolerance="none", difference="identical", max_abs_error=0
)


def check_outputs(
    target: Target, observations: Sequence[Observation], inputs: Sequence[Array]
) -> list[Notice]:
    """Gives each observation of one binding its agreement. An engine that has not run yet runs here.

    That engine's failure is raised. Without a reference, the agreements stay None and a notice says why.
    """
    binding, waiting = observations[0].binding, [each for each in observations if each.first is None]
    announce("Checking the outputs")
    with target.start(waiting[0].engine if waiting else "reference", binding.config) as worker:
        outputs = [(each.first or each.start(worker, inputs)).outputs for each in observations]
        checker = Checker(worker, binding, inputs)
        try:
            if waiting or all(each.engine != "numpy" for each in observations):
                check_room("numpy", binding)
            are_constant = is_constant(checker.expected)
            for each, actual in zip(observations, outputs, strict=True):
                is_reference = (
                    each.engine == "numpy" and binding.config.backend == binding.config.fallback == "cpu"
                )
                each.agreement = _IS_THE_REFERENCE if is_reference else checker.agreement(each.engine, actual)
        except DelegateBenchError as error:
            return [Notice("unchecked_outputs", f"The outputs were not checked: {error}")]
    return [CONSTANT_OUTPUT] if are_constant else []


@dataclass
class Checker:
    """One set of inputs. Each run is on a fresh engine in the worker, so variables always start alike."""

    worker: Worker
    binding: Binding
    inputs: Sequence[Array]

    @cached_property
    def expected(self) -> list[Array]:
        for node in reachable_nodes(self.binding):
            if node.op in _RANDOM and not (node.options.seed or node.options.seed2):
                raise UnsupportedOpError(f"{node} draws unseeded random numbers.")
        return self.outputs("numpy", self._reference)

    def outputs(self, engine: str, binding: Binding | None = None) -> list[Array]:
        self.worker.open(engine, binding or self.binding, self.inputs)
        return self.worker.invoke().outputs

    def check(self, engine: str) -> Agreement:
        return self.agreement(engine, self.outputs(engine))

    def agreement(self, engine: str, actual: Sequence[Array]) -> Agreement:
        """End to end; failing that, node by node where rounding or picking lets correct outputs drift."""
        found = end_to_end(self.binding, actual, self.expected)
        if found.ok or not may_drift(self.binding):
            return found.agreement()
        try:
            observed, checks = self.check_nodes(engine)
        except WORKER_LOST:
            raise
        except DelegateBenchError as error:
            return found.agreement(f"the node-by-node check could not run: {error}")
        if failed := next((check for check in checks if not check.ok), None):
            return found.agreement(f"{failed.node} is {failed.difference}", failed)
        exposed = [observed[tensor.index] for tensor in self.binding.entry.subgraph.outputs]
        if not checks or not end_to_end(self.binding, exposed, actual).ok:
            return found.agreement("exposing the nodes' outputs changes the engine's result")
        worst = max(checks, key=lambda check: check.usage)
        return found.agreement(f"the worst node is {worst.difference}", worst)

    def check_nodes(self, engine: str) -> tuple[dict[int, Array], list[NodeCheck]]:
        """The engine's tensors with all of them exposed, by index, and each node recomputed from those."""
        graph = self.binding.entry.subgraph
        inner = (graph.tensors[index] for index in self.reference_tensors.values)
        exposed = [*graph.outputs, *(tensor for tensor in inner if tensor not in graph.outputs)]
        edited = Binding(
            with_outputs(self.binding.model, graph.index, exposed), without_caches(self.binding.config)
        )
        observed = by_index(exposed, self.outputs(engine, edited))
        operands = by_index(graph.inputs, self.inputs) | observed
        return observed, node_checks(self.binding, operands, self._replay(observed).values)

    @cached_property
    def reference_tensors(self) -> Replay:
        return self._replay({})

    def _replay(self, observed: Mapping[int, Array]) -> Replay:
        self.worker.open("numpy", self._reference, self.inputs)
        return self.worker.replay(observed)

    @cached_property
    def _reference(self) -> Binding:
        config = self.binding.config
        plain = Config(
            backend="cpu", threads=config.threads, signature=config.signature, inputs=config.inputs
        )
        return Binding(self.binding.model, plain)


def without_caches(config: Config) -> Config:
    """For an edited model, which must stay away from the original's caches."""
    start_up = {o.name: o.default for o in config.delegate.options if o.changes[:1] == (Effect.START_UP,)}
    return Config.model_validate(config.to_dict() | {"options": config.options | start_up})
