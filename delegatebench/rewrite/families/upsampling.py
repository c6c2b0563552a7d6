"""Layers that run before an upsampling, on fewer pixels. A resize mixes pixels, and they mix channels."""

import math

import numpy as np

from delegatebench.analysis.op_groups import RESIZES
from delegatebench.model import Activation, DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float, require_no_activation
from delegatebench.rewrite.families.joins import few_parts
from delegatebench.rewrite.families.operands import ACTIVATIONS
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.sizes.extents import count_open, fixed
from delegatebench.rewrite.weights import require_own_weights, selected

_LAYERS = (Op.CONV_2D, Op.FULLY_CONNECTED)
# In a layer's MACs, about what it takes to resize one value, and to add or clamp one.
_RESIZING, _ELEMENTWISE = 16, 8
_MOST_COST = 0.75  # As a share of the cost before.


def _recognise_pointwise(node: Node) -> None:
    """A float layer that treats each pixel alone."""
    image, weights = node.input(0), node.input(1)
    recognise_float(node)
    recognise(image.rank == 4 and weights.dtype is DType.FLOAT32)
    recognise(node.output.shape[:-1] == image.shape[:-1])
    recognise(weights.shape[-1] == math.prod(weights.shape[1:]) == image.shape[3])
    recognise(node.op is Op.FULLY_CONNECTED or node.options.stride_h == node.options.stride_w == 1)


def _is_cheaper_early(resize: Node, draft: Draft, *, adds_a_pass: bool) -> bool:
    depth, channels = resize.output.shape[3], draft.node.output.shape[3]
    share = resize.input(0).size / resize.output.size
    after = share * depth * channels + (_RESIZING + adds_a_pass * _ELEMENTWISE) * channels
    return share < 1 and after <= _MOST_COST * (depth * channels + _RESIZING * depth)


def _layer(
    image: Tensor, weights: Tensor, bias: Tensor | None, draft: Draft, activation: int = Activation.NONE
) -> Tensor:
    shape = (*draft.shape(image)[:3], draft.shape(draft.node.output)[3])
    return draft.again([image, weights, bias], shape, fused_activation_function=activation)


def _resized(image: Tensor, resize: Node, draft: Draft) -> Tensor:
    shape = (*draft.shape(resize.output)[:3], draft.shape(image)[3])
    return draft.copy(resize, [image, resize.input(1)], draft.tensor(image, shape))


@rewrite(
    "resize.late",
    ops=_LAYERS,
    pattern="Float upsampling, then a 1x1 convolution or a dense layer",
    replacement="The layer first, on fewer pixels",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def resize_late(node: Node, draft: Draft) -> Tensor:
    _recognise_pointwise(node)
    resize, activation = draft.absorb_private(node.input(0), *RESIZES), node.options.fused_activation_function
    # Copies of a pixel may be clamped early, but a blend of pixels may not.
    last = activation if resize.op is Op.RESIZE_BILINEAR else Activation.NONE
    require(not last or last in ACTIVATIONS, "its activation has no op of its own")
    require(_is_cheaper_early(resize, draft, adds_a_pass=bool(last)), "it would save little work")
    first = Activation.NONE if last else activation
    small = _layer(resize.input(0), node.input(1), node.optional_input(2), draft, first)
    result = _resized(small, resize, draft)
    return draft.op(ACTIVATIONS[last], [result]) if last else result


def _worthwhile_resize(part: Tensor, joining: Node, draft: Draft) -> Node | None:
    resize = draft.producer(part, *RESIZES)
    if resize and draft.is_private(part, {joining.index}):
        return draft.absorb(part) if _is_cheaper_early(resize, draft, adds_a_pass=True) else None
    return None


@rewrite(
    "resize.late_part",
    ops=_LAYERS,
    pattern="A float 1x1 convolution or dense layer on joined channels, of which some were upsampled",
    replacement="The sum of a layer on those before their upsampling, and one on the others",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def resize_part_late(node: Node, draft: Draft) -> Tensor:
    _recognise_pointwise(node)
    joining = draft.absorb_private(node.input(0), Op.CONCATENATION)
    parts = joining.present_inputs
    recognise(joining.options.axis % 4 == 3 and len(parts) > 1)
    resizes = {
        n: resize for n, part in enumerate(parts) if (resize := _worthwhile_resize(part, joining, draft))
    }
    recognise(resizes)
    require_no_activation(joining)
    require_own_weights(node, draft)
    owners = np.repeat(range(len(parts)), [fixed(draft.shape(part)[3]) for part in parts])
    others, terms = [n for n in range(len(parts)) if n not in resizes], list[Tensor]()

    def share(image: Tensor, numbers: list[int]) -> Tensor:
        weights = selected(node.input(1), np.flatnonzero(np.isin(owners, numbers)), -1, draft)
        bias = draft.constant(np.zeros(weights.shape[0], np.float32)) if terms else node.optional_input(2)
        return _layer(image, weights, bias, draft)

    if others:
        terms.append(share(draft.concatenate(few_parts([parts[n] for n in others], 3, draft), 3), others))
    # ADD repeats one pixel itself. But where the others' size is open, only the resize insists on it.
    has_one_size = others and not count_open(draft.shape(terms[0])[1:3])
    for number, resize in resizes.items():
        small = share(resize.input(0), [number])
        is_repeated = has_one_size and draft.shape(small)[1:3] == (1, 1)
        terms.append(small if is_repeated else _resized(small, resize, draft))
    total, *middle, last = terms
    for term in middle:
        total = draft.op(Op.ADD, [total, term])
    activation = node.options.fused_activation_function
    return draft.op(Op.ADD, [total, last], draft.tensor(node.output), fused_activation_function=activation)
