"""Checking an engine's outputs against the reference, which is the numpy engine on `cpu`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from delegatebench import codes
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.registry import get_backend
from delegatebench.config.binding import Binding
from delegatebench.errors import WORKER_LOST, DelegateBenchError, UnsupportedOpError
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.excerpts import (
    cut_hides_result,
    excerpt_binding,
    held_back,
    is_needed_after,
    stretches,
    unobservable,
)
from delegatebench.inputs.calls import Calls, is_stateful
from delegatebench.inputs.generators import Faded
from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.measure.observation import Observation
from delegatebench.model import Array, DType, Node, Op
from delegatebench.model.editing import excerpt, with_outputs
from delegatebench.notices import Notice
from delegatebench.progress import advance, announce
from delegatebench.results.report import Agreement, OutputHealth
from delegatebench.targets.choice import check_room
from delegatebench.targets.driver import Replay
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import (
    CONSTANT_OUTPUT,
    NodeCheck,
    by_index,
    end_to_end,
    may_drift,
    node_checks,
)
from delegatebench.verify.dynamic_range import against_exact, quantizes_inputs
from delegatebench.verify.health import health_of, is_constant

MOST_PROBES = 8
MOST_KEPT_BYTES = 32 << 20  # A larger model is not held by two engines at once.
_RANDOM = (Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, Op.MULTINOMIAL)
_IS_THE_REFERENCE = Agreement(
    ok=True, rule="reference", tolerance="none", difference="identical", max_abs_error=0
)


def check_outputs(
    target: Target, observations: Sequence[Observation], calls: Calls, worker: Worker | None = None
) -> list[Notice]:
    """Gives each observation of one binding its agreement. An engine that has not run yet runs here.

    That engine's failure is raised. Without a reference, the agreements stay None and a notice says why.
    """
    binding, waiting = observations[0].binding, [each for each in observations if not each.first]
    announce("Checking the outputs")
    with nullcontext(worker) if worker else target.start("numpy", binding.config) as worker:
        for each in waiting:
            each.start(worker, *calls)
            if not each.why_no_outputs:
                each.health = probed_health(worker, binding, each.outputs)
        if why := next(filter(None, (each.why_no_outputs for each in observations)), None):
            return [Notice(codes.UNCHECKED_OUTPUTS, f"The outputs were not checked: {why}")]
        checker = Checker(
            worker, binding, calls, next((each.outputs for each in observations if is_reference(each)), None)
        )
        try:
            if waiting or all(each.engine != "numpy" for each in observations):
                check_room("numpy", binding)
            are_constant = is_constant(checker.expected)
            for each in observations:
                found = checker.agreement(each.engine, each.outputs)
                each.agreement = _IS_THE_REFERENCE if is_reference(each) and found.ok else found
        except DelegateBenchError as error:
            return [Notice(codes.UNCHECKED_OUTPUTS, f"The outputs were not checked: {error}")]
    if are_constant and any(each.agreement and each.agreement.ok for each in observations):
        return [CONSTANT_OUTPUT]
    return []


def is_reference(observation: Observation) -> bool:
    """numpy, for a delegate whose arithmetic is the reference's, and with no cache between."""
    model, config = observation.binding.model, observation.binding.config
    fallback = get_backend(config.fallback)
    numerics = (
        config.delegate.numerics(model, config.options),
        fallback.numerics(model, fallback.default_options()),
    )
    is_plain = all(type(each) is Numerics for each in numerics) and without_caches(config) == config
    return observation.engine == "numpy" and is_plain


def keep_reference(worker: Worker, binding: Binding) -> None:
    """The worker has the reference open. Without state, a check of nodes can use it as it is."""
    if binding.model.source.size <= MOST_KEPT_BYTES and not is_stateful(binding):
        worker.keep(binding)


def probed_health(worker: Worker, binding: Binding, outputs: Calls) -> tuple[OutputHealth, ...]:
    """The worker has the model open. Until every output has changed, it is given other inputs."""
    others: Iterable[list[Array]] = Faded(binding, [0.5**n for n in range(1, MOST_PROBES + 1)], first=1)
    if data := binding.data:
        others = map(data.stored, range(len(data) - 1, 0, -max(1, len(data) // MOST_PROBES)))
    probes: list[Sequence[Array]] = []
    for inputs in others:
        probes.append(worker.call(inputs, binding.config.signature))
        if all(output.follows_input for output in health_of(binding, outputs, probes)):
            break
    return health_of(binding, outputs, probes)


class Exposure(NamedTuple):
    """One call with every tensor exposed."""

    observed: Mapping[int, Array]  # The engine's tensors, by index. Of a large model, only its outputs.
    checks: Sequence[NodeCheck]  # Each node, recomputed from those.


@dataclass
class Checker:
    """Each run of the calls is on a fresh engine in the worker, so variables always start alike."""

    worker: Worker
    binding: Binding
    calls: Calls
    known: Calls | None = None  # The reference's outputs, if it has run already.

    @cached_property
    def expected(self) -> Calls:
        for node in self.binding.reachable_nodes:
            if draws_unseeded(node):
                raise UnsupportedOpError(f"{node} draws unseeded random numbers.")
        return self.known or self.outputs("numpy", reference_binding(self.binding))

    def outputs(self, engine: str, binding: Binding | None = None) -> Calls:
        return self.worker.outputs(engine, binding or self.binding, self.calls)

    def check(self, engine: str) -> Agreement:
        return self.agreement(engine, self.outputs(engine))

    def agreement(self, engine: str, actual: Calls) -> Agreement:
        """End to end; failing that, node by node where rounding or picking lets correct outputs drift."""
        found = [end_to_end(self.binding, *pair) for pair in zip(actual, self.expected, strict=True)]

        def of_call(call: int, detail: str | None = None, by_node: NodeCheck | None = None) -> Agreement:
            return found[call].agreement(detail, by_node, call=call, calls=len(found))

        worst = max(range(len(found)), key=lambda call: found[call].usage)
        first_off = next((call for call, each in enumerate(found) if not each.ok), worst)
        if found[worst].ok or not may_drift(self.binding):
            return of_call(first_off)
        if any(each.is_all_nan for each in found):
            return of_call([each.is_all_nan for each in found].index(True))
        try:
            exposures = self.check_nodes(engine)
        except WORKER_LOST:
            raise
        except DelegateBenchError as error:
            return of_call(first_off, f"the node-by-node check could not run: {error}")
        for call, (observed, checks) in enumerate(exposures):
            if failed := next((check for check in checks if not check.ok), None):
                return of_call(call, f"{failed.node} is {failed.difference}", failed)
            exposed = [observed[tensor.index] for tensor in self.binding.entry.subgraph.outputs]
            if not checks or not end_to_end(self.binding, exposed, actual[call]).ok:
                return of_call(
                    max(call, first_off), "exposing the nodes' outputs changes the engine's result"
                )
        furthest = max((check for each in exposures for check in each.checks), key=lambda check: check.usage)
        return of_call(worst, f"the worst node is {furthest.difference}", furthest)

    def check_nodes(self, engine: str) -> list[Exposure]:
        if parts := stretches(self.binding):
            return [self._check_in_stretches(engine, parts, inputs) for inputs in self.calls]
        return self._check_at_once(engine)

    def _check_in_stretches(
        self, engine: str, parts: Sequence[Sequence[Node]], inputs: Sequence[Array]
    ) -> Exposure:
        """Each runs as a model of its own, on what the engine made of those before it."""
        model, own = self.binding.prepared.model, self.binding.entry.subgraph
        graph, config = model.subgraphs[own.index], without_caches(self.binding.config)
        handed, checks, withheld = by_index(graph.inputs, inputs), [], held_back(engine, self.binding)
        waiting: list[Node] = []
        for done, stretch in enumerate(parts):
            nodes, waiting = [*waiting, *stretch], []
            advance("Checking each node, in stretches", done, len(parts))
            results = [t for node in nodes for t in node.outputs if is_needed_after(graph, t, nodes[-1])]
            piece = excerpt(model, graph.index, nodes, results, handed)
            part = Checker(
                self.worker,
                excerpt_binding(piece, config, withheld),
                [[handed[t.index] for t in piece.inputs]],
            )
            if cut_hides_result(engine, graph, results, part.binding):
                waiting = nodes
                continue
            ((observed, found),) = part._check_at_once(engine)
            handed |= by_index(results, (observed[t.index] for t in part.binding.entry.subgraph.outputs))
            handed = {n: v for n, v in handed.items() if is_needed_after(graph, graph.tensors[n], nodes[-1])}
            for check in found:
                node = own.nodes[piece.nodes[check.node.index].index]
                checks.append(
                    replace(check, node=node, tensor=node.outputs[check.node.outputs.index(check.tensor)])
                )
        return Exposure(handed, checks)

    def _check_at_once(self, engine: str) -> list[Exposure]:
        graph = self.binding.entry.subgraph
        hidden = unobservable(engine, self.binding)
        inner = (graph.tensors[index] for index in self.reference_tensors[0].values if index not in hidden)
        exposed = [*graph.outputs, *(tensor for tensor in inner if tensor not in graph.outputs)]
        edited = Binding(
            with_outputs(self.binding.model, graph.index, exposed), without_caches(self.binding.config)
        )
        observed = [by_index(exposed, values) for values in self.outputs(engine, edited)]
        shown = [
            by_index(graph.inputs, inputs) | seen for inputs, seen in zip(self.calls, observed, strict=True)
        ]
        checks = [
            node_checks(self.binding, values, recomputed.values)
            for values, recomputed in zip(shown, self._replay(observed), strict=True)
        ]
        return list(map(Exposure, observed, self._allowing_for_input_quantization(checks, shown)))

    def _allowing_for_input_quantization(
        self, checks: list[list[NodeCheck]], shown: Sequence[Mapping[int, Array]]
    ) -> list[list[NodeCheck]]:
        """Dynamic-range nodes that are off are judged again. It follows a replay, whose engine it may use."""
        model, context = self.binding.model, Context(self.binding.model, self.binding.entry.subgraph)
        failed = (check for of_call in checks for check in of_call if not check.ok)
        doubted = {
            check.tensor.index
            for check in failed
            if check.tensor.dtype is DType.FLOAT32 and quantizes_inputs(model, check.node)
        }
        if not doubted:
            return checks

        def results(scheme: Scheme) -> list[dict[int, Array]]:
            replays = self._replay(shown, scheme, reopen=is_stateful(self.binding))
            return [{index: replay.values[index] for index in doubted} for replay in replays]

        exact, *rounded = results("exact"), results("symmetric"), results("asymmetric")

        def again(check: NodeCheck, call: int) -> NodeCheck:
            if check.ok or (index := check.tensor.index) not in doubted:
                return check
            return against_exact(
                check, context, shown[call], exact[call][index], [each[call][index] for each in rounded]
            )

        return [[again(check, call) for check in of_call] for call, of_call in enumerate(checks)]

    @cached_property
    def reference_tensors(self) -> list[Replay]:
        return self._replay([{} for _ in self.calls])

    def _replay(
        self, observed: Sequence[Mapping[int, Array]], scheme: Scheme | None = None, *, reopen: bool = True
    ) -> list[Replay]:
        if reopen and not self.worker.resume(self.binding):
            self.worker.open("numpy", reference_binding(self.binding), self.calls[0])
            keep_reference(self.worker, self.binding)
        replays = []
        for inputs, seen in zip(self.calls, observed, strict=True):
            self.worker.feed(inputs, self.binding.config.signature)
            replays.append(self.worker.replay(seen, scheme))
        return replays


def draws_unseeded(node: Node) -> bool:
    return node.op in _RANDOM and not (node.options.seed or node.options.seed2)
