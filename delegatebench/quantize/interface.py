"""Other types for a model's inputs and outputs. Their names, their order and their real values stay."""

from collections.abc import Callable

from delegatebench.inputs.real_values import is_quantized, quantized_form
from delegatebench.model import DType, Model, Node, Op, Quantization, Subgraph, Tensor
from delegatebench.model.editor import Editor
from delegatebench.quantize.ranges import in_type
from delegatebench.quantize.writing import convert, like

_TYPES = (DType.FLOAT32, DType.INT8, DType.UINT8)
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)


def ends_to_change(graph: Subgraph, dtype: DType) -> list[Tensor]:
    """Token ids, class indices and flags keep their types."""
    return [
        tensor
        for tensor in dict.fromkeys((*graph.inputs, *graph.outputs))
        if tensor.dtype is not dtype
        and tensor.dtype in _TYPES
        and (tensor.dtype is DType.FLOAT32 or is_quantized(tensor))
        and not tensor.is_constant
    ]


def with_ends(
    model: Model, subgraph: int, dtype: DType, range_of: Callable[[int], Quantization], *, is_direct: bool
) -> Model:
    """`range_of` gives an int8 form for an end in float, by its position among the inputs and outputs."""
    graph, editor = model.subgraphs[subgraph], Editor(model, subgraph)
    for end in ends_to_change(graph, dtype):
        form = None
        if dtype is not DType.FLOAT32:
            near = quantized_form(graph, end)
            form = (
                in_type(near.quantization, near.dtype, dtype)
                if near and near.quantization and near.dtype in _TYPES
                else in_type(range_of((*graph.inputs, *graph.outputs).index(end)), DType.INT8, dtype)
            )
        former = like(editor, end, f"{end.name}/{end.dtype}", end.dtype, end.quantization)
        readers, writer = editor.consumers(end), editor.producer(end)
        for node in readers:
            editor.update_node(node, inputs=_swapped(node.inputs, end, former))
        new = editor.update_tensor(end, dtype=dtype, quantization=form)
        if writer:
            _write_output(editor, writer, former, new, is_direct=is_direct)
        elif readers:
            _read_input(editor, new, former, is_direct=is_direct)
    editor.remove_dead_nodes()
    return editor.finish()


def _read_input(editor: Editor, end: Tensor, former: Tensor, *, is_direct: bool) -> None:
    readers = editor.consumers(former)
    convert(editor.before(readers[0]), end, former, is_direct=is_direct)
    for node in (each for each in readers if each.op in _CONVERSIONS):
        if _are_alike(node.output, end) and node.output not in editor.outputs:
            editor.rewire(node.output, end)
        elif end.dtype is not DType.FLOAT32 or node.output.dtype is not DType.FLOAT32:
            convert(editor.replace(node), end, node.output, is_direct=is_direct)


def _write_output(editor: Editor, writer: Node, former: Tensor, end: Tensor, *, is_direct: bool) -> None:
    writer = editor.update_node(writer, outputs=_swapped(writer.outputs, end, former))
    source = writer.input(0) if writer.op in _CONVERSIONS and not writer.input(0).is_constant else former
    if _are_alike(source, end) and (inner := editor.producer(source)) and source not in editor.outputs:
        editor.update_node(inner, outputs=_swapped(inner.outputs, source, end))
        for node in editor.consumers(source):
            editor.update_node(node, inputs=_swapped(node.inputs, source, end))
    else:
        is_copy = source.dtype is end.dtype is DType.FLOAT32
        convert(editor.after(writer), former if is_copy else source, end, is_direct=is_direct)


def _are_alike(one: Tensor, other: Tensor) -> bool:
    return (one.dtype, one.scale, one.zero_point) == (other.dtype, other.scale, other.zero_point)


def _swapped(tensors: tuple[Tensor | None, ...], old: Tensor, new: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(new if tensor and tensor.index == old.index else tensor for tensor in tensors)
