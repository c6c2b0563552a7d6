"""The model with each unit in its precision, and conversions where two meet."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from delegatebench.inputs.real_values import to_stored
from delegatebench.model import DType, Model, Node, Op, Quantization, Tensor
from delegatebench.model.editor import Editor
from delegatebench.quantize.layers import Layer, Precision, real_value, stored_constant
from delegatebench.quantize.ops import JOINS, LAYOUT, activations, operands, version_of
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.ranges import covering


class Quantized(NamedTuple):
    model: Model
    origins: Sequence[Node]  # For each node of the subgraph, the one that it is or serves.
    written: Set[int]  # The nodes that are new, or have other types.


def write(quantizer: Quantizer, precisions: Sequence[Precision], kept: Set[Node] = frozenset()) -> Quantized:
    """`precisions` are by unit. The weightless nodes in `kept` stay as they are, whatever their unit."""
    writer, units = _Writer(quantizer), quantizer.units
    for node in units.graph.nodes:
        if (unit := units.owners.get(node)) is None:
            continue
        if layer := units.layer_of.get(node):
            if precisions[unit] is not Precision.STORED:
                writer.layer(layer, precisions[unit])
        elif node in kept or node in quantizer.masked:
            continue
        elif units.is_whole or (precisions[unit] is Precision.STATIC and writer.is_fed(node, kept)):
            writer.weightless(node)
    return writer.finish()


def convert(editor: Editor, source: Tensor, target: Tensor, *, is_direct: bool) -> None:
    """Adds the nodes at the editor's place. XNNPACK takes uint8 to int8 only by way of float."""
    if DType.FLOAT32 not in (source.dtype, target.dtype) and source.dtype != target.dtype and not is_direct:
        real = like(editor, source, f"{source.name}/real", DType.FLOAT32)
        convert(editor, source, real, is_direct=True)
        source = real
    node = editor.node(Op.DEQUANTIZE if target.dtype is DType.FLOAT32 else Op.QUANTIZE, [source], [target])
    editor.update_node(node, version=version_of(node))


def like(
    editor: Editor, tensor: Tensor, name: str, dtype: DType, quantization: Quantization | None = None
) -> Tensor:
    fields = {"shape_signature": tensor.shape_signature, "has_rank": tensor.has_rank}
    return editor.tensor(tensor.shape, dtype, quantization, name=name, **fields)


class _Writer:
    def __init__(self, quantizer: Quantizer) -> None:
        self._quantizer, self._graph = quantizer, quantizer.units.graph
        self._editor = Editor(quantizer.model, self._graph.index)
        self._int8: dict[Tensor, Tensor] = {}
        self._computed: set[Tensor] = set()  # In int8, and not converted to it.
        self._smoothed: dict[Tensor, Tensor] = {}
        self._origins: dict[int, Node] = {}

    def is_fed(self, node: Node, kept: Set[Node]) -> bool:
        """Whether int8 nodes feed it. Converting a float for a sum would only round it once more."""

        def is_rounded(tensor: Tensor) -> bool:
            source = self._graph.producer(tensor)
            return tensor in self._computed or bool(source and source in kept and self.is_fed(source, kept))

        return node.op in LAYOUT or all(map(is_rounded, activations(self._graph, node)))

    def layer(self, layer: Layer, precision: Precision) -> None:
        editor, node, first = self._editor.before(layer.node), layer.node, len(self._editor.nodes)
        steps, scales, bias = self._quantizer.weights(layer, precision)
        name, axis = layer.stored_weights.name, layer.axis if len(scales) > 1 else 0
        weights = editor.constant(steps, DType.INT8, Quantization.of(scales, 0, axis), name=name)
        bias_name = layer.stored_bias.name if layer.stored_bias else f"{name}/bias"
        if node.op is Op.GATHER:
            self._in_int8(node, layer.operands(layer.source, weights), [Quantization.of(scales)])
        elif layer.is_table:
            self._retype(node, inputs=layer.operands(layer.source, weights))
        elif precision is Precision.STATIC:
            source = self._as_int8(layer.source)
            form = Quantization.of(scales * np.float32(source.scale))
            sums = editor.constant(np.rint(bias / form.scales), DType.INT32, form, name=bias_name)
            self._in_int8(node, layer.operands(source, weights, sums))
        elif precision is Precision.DYNAMIC:
            inputs = layer.operands(self._with_gains(layer), weights, editor.constant(bias, name=bias_name))
            options = node.options
            if node.op is Op.FULLY_CONNECTED:
                options = options.replace(asymmetric_quantize_inputs=True)
            self._retype(node, inputs=inputs, options=options)
        else:
            real = like(editor, weights, f"{name}/real", DType.FLOAT32)
            convert(editor, weights, real, is_direct=True)
            own = layer.stored_bias and editor.constant(bias, name=bias_name)
            editor.update_node(node, inputs=layer.operands(layer.source, real, own))
        self._note(node, first)

    def weightless(self, node: Node) -> None:
        self._editor.before(node)
        first, values = len(self._editor.nodes), operands(node)
        shared = self._quantizer.ranges.of(node.output) if node.op in (*JOINS, Op.PADV2) else None
        inputs = [self._as_int8(each, shared) if each and each in values else each for each in node.inputs]
        self._in_int8(node, inputs)
        self._note(node, first)

    def finish(self) -> Quantized:
        editor = self._editor
        editor.remove_dead_nodes()
        nodes = editor.schedule()
        return Quantized(
            editor.finish(),
            [self._origins.get(node.index) or self._graph.nodes[node.index] for node in nodes],
            {position for position, node in enumerate(nodes) if node.index in self._origins},
        )

    def _note(self, node: Node, first: int) -> None:
        self._origins |= dict.fromkeys([node.index, *range(first, len(self._editor.nodes))], node)

    def _retype(self, node: Node, **fields: Any) -> None:
        self._editor.update_node(node, version=version_of(replace(node, **fields)), **fields)

    def _in_int8(
        self, node: Node, inputs: Sequence[Tensor | None], forms: Sequence[Quantization] = ()
    ) -> None:
        """Its outputs are converted back too. The conversions that nothing reads are dropped in the end."""
        editor, outputs = self._editor.after(node), list(node.outputs)
        for position, tensor in enumerate(node.outputs):
            if tensor.dtype in (DType.FLOAT32, DType.UINT8):
                form = forms[position] if forms else self._quantizer.ranges.of(tensor)
                # Reports find a layer by its output's name, and apps find an output by it.
                is_output = tensor in self._graph.outputs
                outputs[position] = like(editor, tensor, tensor.name + "/int8" * is_output, DType.INT8, form)
                editor.update_tensor(tensor, name=tensor.name + "/real" * (not is_output))
                self._convert(outputs[position], tensor)
                if not forms:
                    self._int8[tensor] = outputs[position]
                    self._computed.add(tensor)
        self._retype(node, inputs=tuple(inputs), outputs=tuple(outputs))

    def _as_int8(self, tensor: Tensor, form: Quantization | None = None) -> Tensor:
        editor = self._editor
        if constant := stored_constant(self._graph, tensor):
            value = real_value(constant)
            form = form or covering(float(value.min()), float(value.max()))
            steps = to_stored(value, replace(tensor, dtype=DType.INT8, quantization=form))
            return editor.constant(steps, DType.INT8, form, name=f"{tensor.name}/int8")
        own = self._int8.get(tensor)
        wanted = form or self._quantizer.ranges.of(tensor)
        if own and (own.scale, own.zero_point) == (wanted.scales[0], wanted.zero_points[0]):
            return own
        converted = like(editor, tensor, f"{tensor.name}/int8_{len(editor.tensors)}", DType.INT8, wanted)
        self._convert(own if own and tensor in self._computed else tensor, converted)
        self._int8.setdefault(tensor, converted)
        return converted

    def _convert(self, source: Tensor, target: Tensor) -> None:
        convert(self._editor, source, target, is_direct=self._quantizer.units.is_whole)

    def _with_gains(self, layer: Layer) -> Tensor:
        editor, source = self._editor, layer.source
        if (gains := self._quantizer.gains(layer)) is None:
            return source
        if source not in self._smoothed:
            self._smoothed[source] = like(editor, source, f"{source.name}/smoothed", DType.FLOAT32)
            factors = editor.constant(gains, name=f"{source.name}/gains")
            editor.node(Op.MUL, [source, factors], [self._smoothed[source]])
        return self._smoothed[source]
