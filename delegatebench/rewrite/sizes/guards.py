"""Keeping a rewritten model from running at a size that its rewrites are wrong for.

Rewrites rely on lengths that are frozen, or that some node insists on. Where the result no longer insists on
one, a RESHAPE to the stored shape does.
"""

from collections.abc import Callable, Sequence

from delegatebench.model import Node, Op, Tensor
from delegatebench.model.editor import Editor
from delegatebench.rewrite.sizes.inference import Axis, Sizes, can_be_held


def _lost_axes(tensor: Tensor, before: Sizes, after: Sizes) -> list[Axis]:
    pairs = enumerate(zip(before.of(tensor), after.of(tensor), strict=True))
    return [(tensor.index, n) for n, (old, new) in pairs if isinstance(old, int) and not isinstance(new, int)]


def add_guards(
    editor: Editor,
    tensors: Sequence[Tensor],
    before: Sizes,
    infer: Callable[[], Sizes],
    takes: Callable[[Node], bool],
) -> tuple[dict[Node, Node], set[Axis]]:
    """Returns each guard with a node that it stands by, and the axes that no guard can hold."""
    after = infer()
    wanting = [t for t in tensors if _lost_axes(t, before, after) and _can_be_guarded(t, before)]
    chosen = _holding(wanting, before, after, lambda tensor: _blends_in(editor, tensor, takes))
    if any(_lost_axes(tensor, before, after) for tensor in wanting):
        after = infer()
        chosen = _holding(wanting, before, after, lambda tensor: True)
    guards = {}
    for tensor in chosen:
        writer, readers = editor.producer(tensor), editor.consumers(tensor)
        guard = _guard(editor, tensor)
        if not (writer or takes(guard)):
            editor.move_first(guard)
        for reader in readers:
            inputs = (guard.output if t and t.index == tensor.index else t for t in reader.inputs)
            editor.update_node(reader, inputs=tuple(inputs))
        guards[guard] = writer or (readers or editor.nodes)[0]
    return guards, {axis for tensor in tensors for axis in _lost_axes(tensor, before, after)}


def _can_be_guarded(tensor: Tensor, before: Sizes) -> bool:
    """A RESHAPE with a -1 would let the other lengths change too."""
    return before.is_fixed(tensor) and can_be_held(tensor)


def _holding(
    tensors: Sequence[Tensor], before: Sizes, after: Sizes, allows: Callable[[Tensor], bool]
) -> list[Tensor]:
    """The first that are allowed, until they hold the others."""
    chosen = []
    for tensor in tensors:
        if _lost_axes(tensor, before, after) and allows(tensor):
            after.pin(tensor)
            chosen.append(tensor)
    return chosen


def _blends_in(editor: Editor, tensor: Tensor, takes: Callable[[Node], bool]) -> bool:
    """Among nodes of the other kind, a guard would start a partition or split one."""
    writer, readers = editor.producer(tensor), editor.consumers(tensor)
    guard = _guard(editor, tensor)
    is_taken = takes(guard)
    editor.remove(guard)
    return takes(writer) == is_taken if writer else not is_taken or any(map(takes, readers))


def _guard(editor: Editor, tensor: Tensor) -> Node:
    if writer := editor.producer(tensor):
        editor.after(writer)
    else:
        editor.before((editor.consumers(tensor) or editor.schedule())[0])
    name = f"{tensor.name.partition(';')[0]}/fix_size_{len(editor.tensors)}"
    shape = editor.constant(tensor.shape, name=f"{name}_shape")
    output = editor.tensor(tensor.shape, tensor.dtype, tensor.quantization, name=name)
    return editor.node(Op.RESHAPE, [tensor, shape], [output])
