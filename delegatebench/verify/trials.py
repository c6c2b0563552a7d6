"""Running a model, and parts of it, against the reference. All of this belongs in a worker."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from delegatebench.config.binding import Binding
from delegatebench.engines.engine import EngineRequest
from delegatebench.engines.registry import create_engine
from delegatebench.errors import DelegateBenchError, EngineError
from delegatebench.model import Array, Node, Tensor
from delegatebench.model.editing import Excerpt, excerpt, handed_on, is_data
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.report import Agreement, Measurement
from delegatebench.verify import agreement
from delegatebench.verify.agreement import NodeCheck, by_index, end_to_end, may_drift, run_once


@dataclass(frozen=True)
class Verdict:
    agreement: Agreement
    measurement: Measurement
    actual: list[Array]
    expected: list[Array]
    notices: tuple[Notice, ...]


def judge(engine: str, request: EngineRequest, inputs: Sequence[Array]) -> Verdict:
    """The first inference of a fresh engine, against the reference's."""
    binding = request.binding
    try:
        expected = agreement.reference_outputs(binding, inputs)
    except EngineError as error:
        raise type(error)(f"there is no reference to compare with: {error}") from error
    with closing(create_engine(engine, request)) as created:
        created.set_inputs(inputs)
        created.invoke()
        actual, notices = created.outputs(), tuple(created.notices)
        measurement = Measurement(
            engine=engine,
            emulated=engine == "numpy" and binding.config.backend != "cpu",
            runtime=created.runtime,
            device=created.device,
            placement=created.placement(),
        )
    found = agreement.check_agreement(engine, request, inputs, actual, expected)
    return Verdict(found, measurement, actual, expected, notices)


@dataclass(frozen=True)
class Part:
    """An excerpt, ready to run."""

    nodes: tuple[int, ...]  # In the original.
    request: EngineRequest
    inputs: list[Array]


class Trials:
    """One sample on which the model fails, and what its parts do with it."""

    def __init__(self, engine: str, request: EngineRequest, inputs: Sequence[Array]) -> None:
        self.engine, self.request, self.inputs = engine, request, inputs
        binding = request.binding
        self.graph = binding.prepared.model.subgraphs[binding.entry.subgraph.index]
        computed = agreement.replay(binding, inputs, {})
        # By tensor index. It lacks what the reference folds, so those nodes travel with their readers.
        self.expected = {
            **by_index(self.graph.inputs, inputs),
            **{index: value for index, value in computed.items() if is_data(self.graph.tensors[index])},
        }
        self._running = [
            node
            for node in self.graph.nodes
            if not node.outputs or any(tensor.index in computed for tensor in node.outputs)
        ]

    @cached_property
    def exposure(self) -> tuple[Mapping[int, Array], list[NodeCheck]]:
        """Empty if the engine cannot run the model with every tensor exposed."""
        try:
            return agreement.check_nodes(self.engine, self.request, self.inputs)
        except DelegateBenchError:
            return {}, []

    def cut_points(self) -> list[int]:
        return [node.index for node in self._running if self.results_of(node)]

    def results_of(self, node: Node) -> list[Tensor]:
        return [tensor for tensor in node.outputs if tensor.index in self.expected]

    def suspect(self) -> int | None:
        """The first node that is wrong with every tensor exposed, even if later nodes mask that."""
        return next((check.node.index for check in self.exposure[1] if check.usage > 1), None)

    def cut(self, last: int) -> Part:
        return self.part((node for node in self._running if node.index <= last), self._cut_outputs(last))

    def check_cut(self, last: int) -> Agreement | None:
        """`check_agreement`'s verdict, reusing the whole model's tensors. None if the cut cannot run."""
        outputs = self._cut_outputs(last)
        try:
            part = self.cut(last)
            actual = run_once(self.engine, part.request, part.inputs)
        except DelegateBenchError:
            return None
        binding = part.request.binding
        observed, checks = self.exposure
        checks = [check for check in checks if check.node.index <= last]
        # A cut can end on a sum whose terms cancel, which leaves nothing but rounding.
        rounding = max((check.tolerance.absolute for check in checks if check.usage <= 1), default=0)
        found = end_to_end(binding, actual, [self.expected[tensor.index] for tensor in outputs], rounding)
        if found.ok or not may_drift(binding):
            return found
        if not observed:
            return None
        if wrong := next((check for check in checks if check.usage > 1), None):
            return found.model_copy(update={"difference": str(wrong.difference)})
        return end_to_end(binding, actual, [observed[tensor.index] for tensor in outputs], rounding)

    def check(self, part: Part) -> Agreement | None:
        """What `diff` would say of the part. None if it cannot run."""
        try:
            return judge(self.engine, part.request, part.inputs).agreement
        except DelegateBenchError:
            return None

    def part(self, nodes: Iterable[Node], outputs: Sequence[Tensor]) -> Part:
        model = self.request.binding.prepared.model
        piece = excerpt(model, self.graph.index, nodes, outputs, self.expected)
        return Part(
            tuple(node.index for node in piece.nodes),
            self._request_for(piece),
            [self.expected[tensor.index] for tensor in piece.inputs],
        )

    def _cut_outputs(self, last: int) -> list[Tensor]:
        return [tensor for tensor in handed_on(self.graph, last) if tensor.index in self.expected]

    def _request_for(self, piece: Excerpt) -> EngineRequest:
        """Each node stays where it ran in the whole model, whatever the limits would make of the part."""
        config = agreement.on_other_model(self.request, piece.model).binding.config
        ops = {node.op_name for graph in piece.model.subgraphs for node in graph.nodes}
        changes: dict[str, object] = {
            "exclude_ops": tuple(name for name in config.partitioning.exclude_ops if name in ops),
            "exclude_nodes": tuple(n for n, node in enumerate(piece.nodes) if node.index in self._held_back),
        }
        if (config.partitioning.min_nodes_per_partition or 0) > 1:
            changes["min_nodes_per_partition"] = 1
        partitioning = config.partitioning.model_copy(update=changes)
        config = config.model_copy(update={"signature": None, "inputs": {}, "partitioning": partitioning})
        return replace(self.request, binding=Binding(piece.model, config))

    @cached_property
    def _held_back(self) -> set[int]:
        """Nodes that the rules accept, and that the emulated delegate does not run."""
        if self.engine != "numpy":
            return set()
        plan = predict(self.request.binding, advise=False)
        nodes = next(graph.nodes for graph in plan.subgraphs if graph.index == self.graph.index)
        return {node.index for node in nodes if node.status in ("dropped", "blocked", "excluded")}
