"""What every engine on a real runtime shares: observation, profiling and honest notices."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version

from delegatebench.backends.options import Where
from delegatebench.backends.rules import Reason
from delegatebench.config.binding import Binding
from delegatebench.engines.engine import NOTHING_DELEGATED, Engine, ProfileRow
from delegatebench.engines.litert import failures
from delegatebench.engines.litert.chatter import Chatter
from delegatebench.engines.litert.observer import Observer
from delegatebench.engines.litert.operator_log import OperatorLog
from delegatebench.engines.litert.profile import Profiler
from delegatebench.errors import EngineError
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.observed import observed_plan
from delegatebench.partitioning.placer import NodeId, Standing
from delegatebench.partitioning.plan import Plan

_PACKAGES = {Where.LITERT: "ai-edge-litert", Where.TFLITE_RUNTIME: "tflite-runtime"}


class RuntimeEngine(Engine):
    observer: Observer
    operator_log: OperatorLog | None = None
    asynchronous = False  # Whether the delegate's kernels return before their work is done.

    def __init__(self, binding: Binding, where: Where) -> None:
        super().__init__(binding)
        self.runtime = f"{_PACKAGES[where]} {version(_PACKAGES[where])}"
        failures.refuse_misread_state(binding, self.runtime)
        self.chatter = Chatter()
        self.withheld: dict[NodeId, Standing] = {}  # By the config's exclusions and partition limits.

    def placement(self) -> Plan:
        steps = {}
        for index, plan in self.observer.plans().items():
            # Numbers past the file's belong to nodes that the runtime added, as by inlining a composite.
            count = len(self.binding.model.subgraphs[index].nodes)
            in_file = [(step.backend, [node for node in step.nodes if node < count]) for step in plan]
            steps[index] = [(backend, nodes) for backend, nodes in in_file if nodes]
        return observed_plan(self.binding, steps, self.runtime, self.refusals(), self.withheld)

    def refusals(self) -> Mapping[tuple[int, int], Sequence[Reason]]:
        """The delegate's own reasons, by subgraph and node."""
        return {}

    def profile(self, inputs: Sequence[Array], runs: int) -> list[ProfileRow]:
        self.set_inputs(inputs)
        self.invoke()  # The first inference does extra work, and new shapes may change the plan.
        profiler = Profiler(
            self.binding.model, self.placement(), self.observer.plans(), self.operator_log, self.asynchronous
        )
        return profiler.rows(partial(self.set_inputs, inputs), self.invoke, runs)

    def failure(self, doing: str, cause: Exception) -> EngineError:
        message = "\n".join([*self.chatter.errors(), str(cause)])
        return failures.explain(self.binding, self.runtime, doing, message, self.observer.plans())

    def note_if_idle(self) -> None:
        """A delegate that takes nothing must not pass for acceleration."""
        backend, plans = self.binding.config.backend, self.observer.plans()
        reachable = self.binding.model.reachable_from(self.binding.entry.subgraph.index)
        runners = {step.backend for subgraph in reachable for step in plans[subgraph.index]}
        if backend != "cpu" and runners and backend not in runners:
            message = (
                f"The {backend} delegate took no node. These times are those of "
                f"{' and '.join(sorted(runners))}, not of {backend}."
            )
            self.notices.append(Notice(NOTHING_DELEGATED, message))
