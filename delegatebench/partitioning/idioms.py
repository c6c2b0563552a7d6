"""Groups of nodes that spell out, the long way, one op that delegates know."""

from collections.abc import Set

from delegatebench.backends.rules import Fix
from delegatebench.model import Node, Op, Shape, Subgraph

UPSAMPLING_FIX = Fix(
    "These nodes upsample by repeating pixels. Use RESIZE_NEAREST_NEIGHBOR instead: tf.image.resize with "
    'method="nearest", or use_native_resize_op in the Object Detection API.',
    pytorch="These nodes upsample by repeating pixels. Use RESIZE_NEAREST_NEIGHBOR instead: "
    'torch.nn.functional.interpolate with mode="nearest".',
)
_REPEATERS = (Op.PACK, Op.CONCATENATION, Op.TILE, Op.BROADCAST_TO)
_RESHAPERS = (Op.RESHAPE, Op.EXPAND_DIMS)


def upsampling_nodes(graph: Subgraph, refused: Set[int]) -> set[int]:
    """Chains that leave NHWC, repeat along new axes, and reshape back to a taller or wider image."""
    found: set[int] = set()
    for last in (graph.nodes[index] for index in refused):
        if last.op is Op.RESHAPE and last.present_inputs and last.outputs and last.output.rank == 4:
            chain = _chain_from_image(graph, last)
            if chain and _repeats_pixels(chain[-1].present_inputs[0].shape, chain):
                found.update(node.index for node in chain if node.index in refused)
    return found


def _chain_from_image(graph: Subgraph, last: Node) -> list[Node]:
    """Backwards from `last` to the node that reads a rank-4 tensor; empty if anything else is in between."""
    chain = [last]
    while (source := chain[-1].present_inputs[0]).rank > 4:
        node = graph.producer(source)
        if node is None or node in chain or node.op not in _REPEATERS + _RESHAPERS or not node.present_inputs:
            return []
        if node.op in (Op.PACK, Op.CONCATENATION) and len(set(node.inputs)) > 1:
            return []
        chain.append(node)
    return chain if source.rank == 4 and any(node.op in _REPEATERS for node in chain) else []


def _repeats_pixels(image: Shape, chain: list[Node]) -> bool:
    """The copies must lie just inside the height and the width, or they would tile the image instead."""
    batch, height, width, channels = image
    result = chain[0].output.shape
    if not height or not width or result[1] % height or result[2] % width:
        return False
    rows, columns = result[1] // height, result[2] // width
    layouts = {
        (batch, *tall, *wide, channels)
        for tall in _with_copies(height, rows)
        for wide in _with_copies(width, columns)
    }
    return chain[0].present_inputs[0].shape in layouts


def _with_copies(extent: int, copies: int) -> list[Shape]:
    """A single copy needs no axis of its own."""
    return [(extent, copies)] if copies > 1 else [(extent, copies), (extent,)]
