"""Each op's output shapes, as its CPU kernel sets them while it prepares."""

from delegatebench.analysis.facts import MALFORMED
from delegatebench.analysis.shapes import elementwise, layers, movement, sized, stablehlo
from delegatebench.analysis.shapes.site import ContradictionError, Rule, ShapeSite, listed
from delegatebench.model import OpKind, Shape

RULES: dict[OpKind, Rule] = elementwise.RULES | layers.RULES | movement.RULES | sized.RULES | stablehlo.RULES


def output_shapes(site: ShapeSite) -> list[Shape | None]:
    """For a node that has a rule. Raises ContradictionError or NotKnownError."""
    node = site.node
    try:
        found = RULES[node.kind](site)
    except MALFORMED as cause:
        operands = listed(site.facts.shapes[tensor.index] or tensor.shape for tensor in node.present_inputs)
        raise ContradictionError(f"cannot take these options and operands: {operands or 'none'}") from cause
    shapes: list[Shape | None] = found if isinstance(found, list) else [found] * len(node.outputs)
    for shape in shapes:
        if shape and min(shape) < 0:
            raise ContradictionError(f"would have an output of shape {list(shape)}")
    return shapes
