"""From a plan to programs: preparing each node as its partition's backend would, and folding constants."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from delegatebench.backends.numerics import Numerics
from delegatebench.backends.registry import get_backend
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.failures import lacking_ops, node_failure, place_of
from delegatebench.engines.numpy.program import Program, named_results
from delegatebench.engines.numpy.unheld import UnheldWeights, WeightBudget
from delegatebench.errors import DelegateBenchError, ModelError, UnsupportedOpError
from delegatebench.kernels.context import Context, Keep
from delegatebench.kernels.registry import Invoke, as_results, is_foldable
from delegatebench.model import Array, Node, Op, Subgraph, Tensor
from delegatebench.model.names import readable
from delegatebench.partitioning.subsets import Step

Partitions: TypeAlias = Sequence[Sequence[Step]]  # By subgraph.


@dataclass
class State:
    """What a session remembers between calls, even when new input shapes make it prepare again."""

    resources: dict[Hashable, Any] = field(default_factory=dict)
    variables: defaultdict[int, dict[int, Array]] = field(default_factory=lambda: defaultdict(dict))


def compile_programs(
    binding: Binding, partitions: Partitions, state: State, keep: Keep, allowance: WeightBudget
) -> dict[int, Program]:
    """The entry subgraph and those that its kernels call, by index."""
    compiler = _Compiler(binding, partitions, state, keep, allowance)
    compiler.program(binding.entry.subgraph.index)
    # What is lacking comes first: without one node's kernel, others may fail for want of its result.
    if compiler.lacking:
        raise lacking_ops(compiler.lacking)
    if compiler.failures:
        raise compiler.failures[0]
    return compiler.programs


class _Compiler:
    def __init__(
        self, binding: Binding, partitions: Partitions, state: State, keep: Keep, allowance: WeightBudget
    ) -> None:
        self.programs: dict[int, Program] = {}
        self.lacking: defaultdict[str, list[str]] = defaultdict(list)
        self.failures: list[DelegateBenchError] = []
        self._config, self._model = binding.config, binding.prepared.model
        self._partitions = partitions
        self._state, self._keep, self._allowance = state, keep, allowance
        self._started: set[int] = set()

    def program(self, index: int) -> Program:
        if index not in self.programs:
            if index in self._started:
                raise ValueError(f"subgraph {index} calls itself")
            self._started.add(index)
            self.programs[index] = self._compile(self._model.subgraphs[index])
        return self.programs[index]

    def _compile(self, subgraph: Subgraph) -> Program:
        context = Context(
            self._model,
            subgraph,
            self.program,
            self._state.resources,
            variables=self._state.variables[subgraph.index],
            keep=self._keep,
        )
        self._supply_unwritten(context)
        unheld = UnheldWeights(context, self._allowance)
        calls = [
            (node, invoke)
            for node, numerics in self._schedule(subgraph)
            if (invoke := self._prepare(node, numerics, context, unheld))
        ]
        read = {
            t for node, _ in calls for t in node.present_inputs if node not in unheld.nodes or t.is_variable
        }
        held = {
            tensor.index: value
            for tensor in read.union(subgraph.inputs, subgraph.outputs)
            if (value := context.variable(tensor) if tensor.is_variable else context.constant(tensor))
            is not None
        }
        for index in context.folded.keys() - held.keys():
            del context.folded[index]
        return Program(subgraph, calls, held)

    def _schedule(self, subgraph: Subgraph) -> Iterator[tuple[Node, Numerics]]:
        for partition in self._partitions[subgraph.index]:
            backend = get_backend(partition.backend)
            is_configured = backend.name == self._config.backend
            options = self._config.options if is_configured else backend.default_options()
            numerics = backend.numerics(self._model, options)
            yield from ((subgraph.nodes[index], numerics) for index in partition.nodes)

    def _supply_unwritten(self, context: Context) -> None:
        """A file stores no data for an empty constant. Any other tensor that is read needs a source."""
        subgraph, inputs = context.subgraph, set(context.subgraph.inputs)
        for tensor in subgraph.tensors:
            if tensor.is_constant or tensor.is_variable or tensor in inputs or subgraph.producer(tensor):
                continue
            readers = [node for node in subgraph.consumers(tensor) if not _ignores(node, tensor)]
            if not tensor.size:
                context.folded[tensor.index] = np.empty(tensor.shape, tensor.dtype.numpy)
            elif readers or tensor in subgraph.outputs:
                reader = place_of(subgraph.index, readers[0]) if readers else f"subgraph {subgraph.index}"
                self.failures.append(
                    ModelError(
                        f'{reader} needs tensor {tensor.index} ("{readable(tensor.name)}"), which has no '
                        "data and which no node computes. Use a copy of the model that has its weights."
                    )
                )

    def _prepare(
        self, node: Node, numerics: Numerics, context: Context, unheld: UnheldWeights
    ) -> Invoke | None:
        """None if the node is folded, or has failed."""
        try:
            operands = node.present_inputs
            if unheld.takes(node):
                if (invoke := unheld.prepare(node, numerics)) is None:
                    return None
            else:
                invoke = numerics.prepare(node, context)
            if operands and all(map(context.is_constant, operands)) and is_foldable(node):
                context.folded |= named_results(node, invoke(*map(context.constant, node.inputs)))
                return None
            return _detached(node, invoke) if any(tensor.is_variable for tensor in operands) else invoke
        except UnsupportedOpError as lack:
            self.lacking[str(lack)].append(place_of(context.subgraph.index, node))
        except Exception as cause:
            self.failures.append(node_failure(context.subgraph.index, node, cause, preparing=True))
            self.failures[-1].__cause__ = cause
        for index in node.called_subgraphs:  # They may lack more.
            if index not in self._started:
                self.program(index)
        return None


def _ignores(node: Node, tensor: Tensor) -> bool:
    """Early converters gave RESHAPE a placeholder operand, with the real shape in its options."""
    return node.op is Op.RESHAPE and tensor is not node.inputs[0] and tensor.rank != 1


def _detached(node: Node, invoke: Invoke) -> Invoke:
    """A result that is a view of a variable would change with it."""
    return lambda *operands: as_results([x.copy() for x in named_results(node, invoke(*operands)).values()])
