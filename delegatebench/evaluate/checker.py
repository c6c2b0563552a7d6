"""Checking an engine's outputs against the reference, which is the numpy engine on `cpu`."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from delegatebench import codes
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.registry import get_backend
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.memory import reuse_freed_memory
from delegatebench.engines.numpy.threads import BlasThreads
from delegatebench.errors import WORKER_LOST, DelegateBenchError, UnsupportedOpError
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.excerpts import (
    QUICK_AT_ONCE,
    stretches,
)
from delegatebench.evaluate.exposing import by_shapes, exposed, run_in_stretches
from delegatebench.evaluate.node_judge import NodeJudge
from delegatebench.inputs.calls import RANDOM_OPS, Calls, calls_are_independent
from delegatebench.inputs.generators import Faded
from delegatebench.measure.observation import Observation
from delegatebench.model import Array, Node
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.report import Agreement, OutputHealth
from delegatebench.targets.choice import check_room
from delegatebench.targets.driver import Replay
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import (
    CONSTANT_OUTPUT,
    NodeCheck,
    by_index,
)
from delegatebench.verify.health import health_of, is_constant
from delegatebench.verify.verdict import Exposure, Verdict

MOST_PROBES = 8
_JUDGES = 2  # One has the reference's worker, while the other does its arithmetic here.
MOST_KEPT_BYTES = 32 << 20  # A larger model is not held by two engines at once.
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
    if binding.model.source.size <= MOST_KEPT_BYTES and calls_are_independent(binding):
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
        if self.known:
            return self.known
        outputs = self.outputs("numpy", reference_binding(self.binding))
        keep_reference(self.worker, self.binding)
        return outputs

    def outputs(self, engine: str, binding: Binding | None = None) -> Calls:
        return self.worker.outputs(engine, binding or self.binding, self.calls)

    def check(self, engine: str) -> Agreement:
        return self.agreement(engine, self.outputs(engine))

    def agreement(self, engine: str, actual: Calls) -> Agreement:
        """End to end; failing that, node by node where rounding or picking lets correct outputs drift."""
        return self.agreements(engine, actual, len(self.calls))[0]

    def agreements(self, engine: str, actual: Calls, length: int) -> list[Agreement]:
        """Of each sample, which is `length` of the calls. Several must be independent of each other."""
        spans = [slice(start, start + length) for start in range(0, len(self.calls), length)]
        verdicts = [Verdict(self.binding, actual[span], self.expected[span]) for span in spans]
        doubted = {
            verdict: self.calls[span]
            for verdict, span in zip(verdicts, spans, strict=True)
            if verdict.needs_nodes
        }
        cleared = self._cleared_in_stretches(engine, doubted) if doubted else {}

        def agreement(verdict: Verdict) -> Agreement:
            if verdict not in doubted or verdict in cleared:
                return cleared.get(verdict) or verdict.end_to_end()
            try:
                return verdict.by_node(replace(self, calls=doubted[verdict], known=None).check_nodes(engine))
            except WORKER_LOST:
                raise
            except DelegateBenchError as error:
                return verdict.without_nodes(f"the node-by-node check could not run: {error}")

        return list(map(agreement, verdicts))

    def _cleared_in_stretches(
        self, engine: str, doubted: Mapping[Verdict, Calls]
    ) -> dict[Verdict, Agreement]:
        """They need little memory, and samples share them. Only a pass counts: a cut may be at fault."""
        is_here = not self.worker.target.device(engine, self.binding.config)  # A device pays for each start.
        if not (parts := stretches(self.binding, QUICK_AT_ONCE if is_here else None)):
            return {}
        try:
            exposures = iter(self._check_in_stretches(engine, parts, list(chain(*doubted.values()))))
        except WORKER_LOST:
            raise
        except DelegateBenchError:
            return {}
        found = {each: each.by_node(list(islice(exposures, len(calls)))) for each, calls in doubted.items()}
        is_final = bool(stretches(self.binding))  # The model is too large for any other check.
        return {verdict: agreement for verdict, agreement in found.items() if agreement.ok or is_final}

    def check_nodes(self, engine: str) -> list[Exposure]:
        if parts := stretches(self.binding):
            return self._check_in_stretches(engine, parts, self.calls)
        return self._check_at_once(engine)

    def _check_in_stretches(
        self, engine: str, parts: Sequence[Sequence[Node]], calls: Calls
    ) -> list[Exposure]:
        """The reference stays open, whole. Two stretches are judged while the engine runs the next."""
        graph, judge = self.binding.entry.subgraph, NodeJudge(self.worker, self.binding, self._open_reference)
        found: list[list[Future[list[NodeCheck]]]] = [[] for _ in calls]
        results: dict[int, dict[int, Array]] = {}
        with self.worker.beside(engine) as runner, self._judging(), ThreadPoolExecutor(_JUDGES) as threads:
            self._open_reference()
            for alike in by_shapes(dict(enumerate(calls))):
                self.worker.feed(calls[alike[0]], self.binding.config.signature)
                handed = {call: by_index(graph.inputs, calls[call]) for call in alike}
                computed, pending = set(self.worker.computed()), deque[Future[list[NodeCheck]]]()
                for call, stretch, seen in run_in_stretches(
                    runner, engine, self.binding, parts, computed, handed
                ):
                    if len(pending) == _JUDGES:
                        pending.popleft().result()
                    pending.append(threads.submit(judge.of_stretch, stretch, seen))
                    found[call].append(pending[-1])
                wait(pending)
                results |= handed
        return [
            Exposure(results[call], [check for each in of_call for check in each.result()])
            for call, of_call in enumerate(found)
        ]

    def _check_at_once(self, engine: str) -> list[Exposure]:
        self._open_reference()
        edited, outputs = exposed(engine, self.binding, self.worker.computed())
        with self._judging():
            observed = [by_index(outputs, values) for values in self.outputs(engine, edited)]
            self._open_reference()
            checks = NodeJudge(self.worker, self.binding, self._open_reference).of_calls(self.calls, observed)
        return list(map(Exposure, observed, checks))

    def _judging(self) -> BlasThreads:
        reuse_freed_memory()
        return BlasThreads(self.binding.config.threads)  # Idle threads spin, and would slow the workers.

    @cached_property
    def reference_tensors(self) -> list[Replay]:
        self._open_reference()
        replays = []
        for inputs in self.calls:
            self.worker.feed(inputs, self.binding.config.signature)
            replays.append(self.worker.replay({}))
        return replays

    def _open_reference(self) -> None:
        if not self.worker.resume(self.binding):
            self.worker.open("numpy", reference_binding(self.binding), self.calls[0])
            keep_reference(self.worker, self.binding)


def draws_unseeded(node: Node) -> bool:
    return node.op in RANDOM_OPS and not (node.options.seed or node.options.seed2)
