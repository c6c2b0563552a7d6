"""The tensors that set the arena's peak."""

from itertools import accumulate

from delegatebench.backends.estimate import ArenaPeak, PeakTensor
from delegatebench.model import Model, Subgraph, Tensor

_MOST_TENSORS = 8


def peak_of(model: Model) -> ArenaPeak | None:
    peaks = (_peak(graph) for graph in model.subgraphs if graph.nodes)
    return max(peaks, key=lambda peak: peak.live_bytes, default=None)


def _peak(graph: Subgraph) -> ArenaPeak:
    lives = _lives(graph)
    change = [0] * (len(graph.nodes) + 1)
    for tensor, (first, last) in lives.items():
        change[first] += tensor.nbytes
        change[last + 1] -= tensor.nbytes
    totals = list(accumulate(change))
    node = totals.index(max(totals))
    live = [tensor for tensor, (first, last) in lives.items() if first <= node <= last]
    largest = sorted(live, key=lambda tensor: -tensor.nbytes)[:_MOST_TENSORS]
    tensors = tuple(
        PeakTensor(name=each.name or f"tensor {each.index}", type=each.type_text, size_bytes=each.nbytes)
        for each in largest
    )
    return ArenaPeak(subgraph=graph.index, node=node, live_bytes=totals[node], tensors=tensors)


def _lives(graph: Subgraph) -> dict[Tensor, tuple[int, int]]:
    """Unlike in LiteRT, an input's memory is used again after its last reader. Variables lie apart."""
    lives = dict.fromkeys(graph.inputs, (0, 0))
    for node in graph.nodes:
        for tensor in (*node.present_inputs, *node.outputs):
            if not tensor.is_constant and not tensor.is_variable:
                lives[tensor] = lives.get(tensor, (node.index,))[0], node.index
    return lives | {t: (lives[t][0], len(graph.nodes) - 1) for t in graph.outputs if t in lives}
