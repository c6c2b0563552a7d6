"""Running a model on an engine so that it shows its inner tensors: at once, or a stretch at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from delegatebench.config.binding import Binding
from delegatebench.evaluate.bindings import without_caches
from delegatebench.evaluate.excerpts import (
    cut_hides_result,
    excerpt_binding,
    held_back,
    is_needed_after,
    unobservable,
)
from delegatebench.evaluate.node_judge import Stretch
from delegatebench.model import Array, Node, Shape, Tensor
from delegatebench.model.editing import excerpt, with_outputs
from delegatebench.progress import advance
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import by_index


def exposed(engine: str, binding: Binding, inner: Iterable[int]) -> tuple[Binding, list[Tensor]]:
    """With these tensors as further outputs, where the engine can show them. Also gives all the outputs."""
    graph, hidden = binding.entry.subgraph, unobservable(engine, binding)
    tensors = (graph.tensors[index] for index in inner if index not in hidden)
    outputs = [*graph.outputs, *(tensor for tensor in tensors if tensor not in graph.outputs)]
    return Binding(with_outputs(binding.model, graph.index, outputs), without_caches(binding.config)), outputs


def run_in_stretches(
    worker: Worker,
    engine: str,
    binding: Binding,
    parts: Sequence[Sequence[Node]],
    computed: Set[int],
    handed: dict[int, dict[int, Array]],
) -> Iterator[tuple[int, Stretch, dict[int, Array]]]:
    """Each runs as a model of its own, on what the engine made of those before it.

    `handed` has each call's inputs by tensor index, and in the end its outputs. Yields the call, the
    stretch, and the tensors that went in or that the reference has `computed`.
    """
    model, config = binding.prepared.model, without_caches(binding.config)
    graph, withheld = model.subgraphs[binding.entry.subgraph.index], held_back(engine, binding)
    waiting: list[Node] = []
    for done, part in enumerate(parts):
        nodes, waiting = [*waiting, *part], []
        advance("Checking each node, in stretches", done, len(parts))
        results = [t for node in nodes for t in node.outputs if is_needed_after(graph, t, nodes[-1])]
        for alike in by_shapes({call: values.values() for call, values in handed.items()}):
            piece = excerpt(model, graph.index, nodes, results, handed[alike[0]])
            alone = excerpt_binding(piece, config, withheld)
            if cut_hides_result(engine, graph, results, alone):
                waiting = nodes
                break
            origins = {
                tensor.index: origin
                for node, original in zip(alone.entry.subgraph.nodes, piece.nodes, strict=True)
                for tensor, origin in zip(node.outputs, original.outputs, strict=True)
            }
            edited, outputs = exposed(engine, alone, (n for n, t in origins.items() if t.index in computed))
            calls = [[handed[call][t.index] for t in piece.inputs] for call in alike]
            stretch = Stretch(piece.nodes)
            for call, inputs, values in zip(
                alike, calls, worker.each_output(engine, edited, calls), strict=True
            ):
                observed = by_index((origins[t.index] for t in outputs), values)
                known = handed[call] | by_index(results, (observed[t.index] for t in results))
                handed[call] = {
                    n: v for n, v in known.items() if is_needed_after(graph, graph.tensors[n], nodes[-1])
                }
                yield call, stretch, by_index(piece.inputs, inputs) | observed


def by_shapes(calls: Mapping[int, Iterable[Array]]) -> list[list[int]]:
    """The calls that can share one prepared model."""
    groups: dict[tuple[Shape, ...], list[int]] = {}
    for call, values in calls.items():
        groups.setdefault(tuple(value.shape for value in values), []).append(call)
    return list(groups.values())
