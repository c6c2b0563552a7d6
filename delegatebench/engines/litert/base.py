"""The host's half of every engine on a real runtime: it says what to run, and explains what was observed."""

from collections.abc import Mapping, Sequence
from typing import Any

from delegatebench import codes
from delegatebench.analysis.carried import CarriedTensor
from delegatebench.backends.rules import Reason
from delegatebench.config.binding import Binding
from delegatebench.engines.engine import Engine, ProfileRow
from delegatebench.engines.link import Link
from delegatebench.engines.litert import failures
from delegatebench.engines.litert.profile import Profiler
from delegatebench.engines.litert.steps import Failed, Observed
from delegatebench.errors import EngineError, EngineUnavailableError
from delegatebench.model import Array, Subgraph
from delegatebench.model.names import readable
from delegatebench.notices import Notice
from delegatebench.partitioning.observed import observed_plan
from delegatebench.partitioning.placer import NodeId, Standing
from delegatebench.partitioning.plan import Plan
from delegatebench.runtime.jobs import Call, Carried
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.runner import RuntimeFailure


def why_missing(package: str, link: Link) -> EngineUnavailableError | None:
    try:
        link.ask("check", package=package)
    except EngineUnavailableError as reason:
        return reason
    return None


def call_of(subgraph: Subgraph) -> Call:
    inputs, outputs = (
        [(tensor.index, tensor.dtype.numpy.name) for tensor in side]
        for side in (subgraph.inputs, subgraph.outputs)
    )
    return Call(subgraph=subgraph.index, inputs=inputs, outputs=outputs)


def as_carried(tensors: Sequence[CarriedTensor], in_place: bool = False) -> list[Carried]:
    return [
        Carried(
            name=each.name,
            shape=each.tensor.shape,
            dtype=each.tensor.dtype.numpy.name,
            input=each.input,
            output=each.output,
            in_place=in_place and each.in_place,
        )
        for each in tensors
    ]


def selected_call(binding: Binding) -> Call:
    """On the CPU what is carried is updated in place, where the graph allows that."""
    call = call_of(binding.entry.subgraph)
    if binding.carried:
        call["carried"] = as_carried(binding.carried, binding.config.delegate.runs_on_cpu)
    return call


class RuntimeEngine(Engine):
    """The runtime is behind `link`: in this process, in a worker, or on a board."""

    asynchronous = False  # Whether the delegate's kernels return before their work is done.
    observed: Observed  # As last reported.

    def __init__(self, binding: Binding, package: str, link: Link) -> None:
        super().__init__(binding)
        self.link = link
        self.runtime = str(link.ask("import", package=package).fields["runtime"])
        failures.refuse_misread_state(binding, self.runtime)
        self.withheld: dict[NodeId, Standing] = {}  # By the config's exclusions and partition limits.
        self._call = selected_call(binding)
        self._outputs: Sequence[Array] = ()

    def ask(
        self, name: str, arrays: Sequence[Array] = (), expected_secs: float = 0, **fields: Any
    ) -> Message:
        try:
            return self.link.ask(name, arrays, expected_secs, **fields)
        except RuntimeFailure as failure:
            raise self.explain(Failed.model_validate(failure.facts)) from None

    def observe(self, request: str = "state", **fields: Any) -> Observed:
        self.observed = Observed.model_validate(self.ask(request, **fields).fields)
        return self.observed

    def explain(self, failed: Failed) -> EngineError:
        doing, subgraph = failed.doing, self.binding.entry.subgraph
        if failed.tensor is not None:
            tensor = subgraph.tensors[failed.tensor]
            writer = subgraph.producer(tensor) or "no node"
            doing = f'read "{readable(tensor.name)}", which {writer} writes, after running'
        return failures.explain(self.binding, self.runtime, doing, failed.said, failed.plans)

    def _enter(self) -> None:
        self._call = selected_call(self.binding)

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        self.ask("feed", inputs, call=self._call)

    def invoke(self) -> None:
        self._outputs = ()
        self._outputs = self.ask("invoke").arrays

    def outputs(self) -> list[Array]:
        return list(self._outputs)

    def close(self) -> None:
        self.ask("close")

    def placement(self) -> Plan:
        steps = {}
        for index, plan in enumerate(self.observe().plans):
            # Numbers past the file's belong to nodes that the runtime added, as by inlining a composite.
            count = len(self.binding.model.subgraphs[index].nodes)
            in_file = [(step.backend, [node for node in step.nodes if node < count]) for step in plan]
            steps[index] = [(backend, nodes) for backend, nodes in in_file if nodes]
        return observed_plan(self.binding, steps, self.runtime, self.refusals(), self.withheld)

    def refusals(self) -> Mapping[tuple[int, int], Sequence[Reason]]:
        """The delegate's own reasons, by subgraph and node."""
        return {}

    def profile(self, inputs: Sequence[Array], runs: int, expected_secs: float = 0) -> list[ProfileRow]:
        self.set_inputs(inputs)
        self.invoke()  # The first inference does extra work, and new shapes may change the plan.
        placement = self.placement()
        profiler = Profiler(
            self.binding.model, placement, self.observed.plans, self.asynchronous, self.binding.node_labels
        )
        steps = [(step.subgraph, step.number) for step in profiler.timed]
        fields, (table,) = self.ask("profile", expected_secs=expected_secs, steps=steps, runs=runs)
        return profiler.rows([tuple(slot) for slot in fields["slots"]], table)

    def note_if_idle(self) -> None:
        """A delegate that takes nothing must not pass for acceleration."""
        backend, plans = self.binding.config.backend, self.observed.plans
        reachable = self.binding.model.reachable_from(self.binding.entry.subgraph.index)
        runners = {step.backend for subgraph in reachable for step in plans[subgraph.index]}
        if backend != "cpu" and runners and backend not in runners:
            message = (
                f"The {backend} delegate took no node. These times are those of "
                f"{' and '.join(sorted(runners))}, not of {backend}."
            )
            self.notices.append(Notice(codes.NOTHING_DELEGATED, message))
