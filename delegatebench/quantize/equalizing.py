"""Evening out the channels of activations, in float. The model's outputs do not change.

A region is the tensors that a channel's gain passes through. The layers that write it apply the gains, and
those that read it undo them. A hard swish or a SiLU must see the true value, which costs it a node.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from delegatebench.analysis.op_groups import RESIZES, VIEWS
from delegatebench.model import Activation, Array, DType, Model, Node, Op, Padding, Tensor
from delegatebench.model.editor import Editor
from delegatebench.quantize.gains import Gains, Reading, best_gains, reading
from delegatebench.quantize.layers import Layer, stored_constant
from delegatebench.quantize.observations import Values
from delegatebench.quantize.ops import activations
from delegatebench.quantize.units import Units

_BY_CHANNEL = frozenset({*RESIZES, Op.RELU, Op.LEAKY_RELU, Op.PRELU, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D})
_UNBOUNDED = (Activation.NONE, Activation.RELU)
_LEAST_ROWS = 256  # Fewer say too little of each channel's range.
_WORTH_IT = 0.8  # Of the error that is left.
_SWISH_FLOOR, _SWISH_GAIN = -3, 6
_FLOORS = {Op.HARD_SWISH: _SWISH_FLOOR, Op.LOGISTIC: -8}


@dataclass(eq=False)
class Region:
    tensors: list[Tensor]
    writers: list[Layer] = field(default_factory=list)
    readers: list[Layer] = field(default_factory=list)
    gates: list[tuple[Node, Tensor]] = field(default_factory=list)  # The readers that need true values.
    ends_at_sums: bool = False  # A residual sum then is one of those, and need not share the gains.


def worthwhile_regions(units: Units, values: Mapping[int, Values]) -> dict[Region, Gains]:
    found = {}
    for whole in _regions(units):
        if values[whole.tensors[0].index].row_count < _LEAST_ROWS:
            continue
        heads = (
            _region(units, layer, ends_at_sums=True) for layer in whole.writers if len(whole.writers) > 1
        )
        options = {
            region: best_gains(list(_readings(region, values))) for region in filter(None, [whole, *heads])
        }
        region = min(
            options, key=lambda each: _error_left(options[whole], options[each]) * (1 if each is whole else 2)
        )
        is_masked = any(values[each.index].is_masked for each in whole.tensors if each.index in values)
        if options[region].error < _WORTH_IT * options[region].error_before and not is_masked:
            found[region] = options[region]
    return found


def _readings(region: Region, values: Mapping[int, Values]) -> Iterator[Reading]:
    """What a gate reads is rounded too, and has a range of its own."""
    gated = [values[tensor.index] for node, tensor in region.gates if node.op in _FLOORS]
    floor = min((_FLOORS.get(node.op, 0) for node, _ in region.gates), default=0)
    for layer in region.readers:
        yield (own := reading(layer, values))
        for each in gated:
            lows = np.maximum(each.lows, floor)
            yield own._replace(lows=lows[None], highs=each.highs[None], reach=np.maximum(each.highs, -lows))


def _error_left(whole: Gains, part: Gains) -> float:
    return whole.error_before - part.error_before + part.error


def equalized(model: Model, units: Units, regions: Mapping[Region, Gains]) -> Model:
    editor = Editor(model, units.graph.index)
    applied: dict[Layer, Array] = {}
    undone: dict[Layer, Array] = {}
    for region, (gains, _, _) in regions.items():
        undone |= dict.fromkeys(region.readers, gains)
        for layer in region.writers:
            is_swished = any(
                node.op is Op.HARD_SWISH and each is layer.node.output for node, each in region.gates
            )

            applied[layer] = gains / _SWISH_GAIN if is_swished else gains
        for gate, source in region.gates:
            _ungain(editor, gate, source, gains)
    for layer in (layer for layer in units.layers if layer in applied or layer in undone):
        weights, bias = layer.matrix(), layer.bias()
        if layer in undone and layer.is_depthwise:
            weights = weights / np.repeat(undone[layer], len(weights) // len(undone[layer]))[:, None]
        elif layer in undone:
            weights = weights / np.resize(undone[layer], weights.shape[1])
        if layer in applied:
            weights, bias = weights * applied[layer][:, None], bias * applied[layer]
        name = layer.stored_weights.name
        stored = editor.constant(layer.from_matrix(weights), layer.stored_weights.dtype, name=name)
        if stored.dtype is not DType.FLOAT32:
            stored = editor.before(layer.node).op(
                Op.DEQUANTIZE, [stored], dtype=DType.FLOAT32, name=f"{name}/float32", version=3
            )
        inputs = layer.operands(layer.source, stored, editor.constant(bias, name=f"{name}/bias"))
        node = editor.update_node(layer.node, inputs=inputs)
        if node.op is Op.TRANSPOSE_CONV:  # A bias came with this version.
            editor.update_node(node, version=max(3, node.version))
    editor.remove_dead_nodes()
    return editor.finish()


def _ungain(editor: Editor, gate: Node, source: Tensor, gains: Array) -> None:
    """A depthwise layer has a scale for each channel, so it undoes the gains exactly, even in int8."""
    is_swish = gate.op is Op.HARD_SWISH
    weights = ((_SWISH_GAIN if is_swish else 1) / gains).astype(np.float32).reshape(1, 1, 1, -1)
    bias = np.full(len(gains), -_SWISH_FLOOR if is_swish else 0, np.float32)
    constants = [
        editor.constant(each, name=f"{gate.name}/gate_{n}") for n, each in enumerate((weights, bias))
    ]
    true = editor.tensor(source.shape, name=f"{gate.name}/gate", shape_signature=source.shape_signature)
    editor.before(gate).node(
        Op.DEPTHWISE_CONV_2D,
        [source, *constants],
        [true],
        padding=Padding.VALID,
        stride_h=1,
        stride_w=1,
        depth_multiplier=1,
        fused_activation_function=Activation.RELU6 if is_swish else Activation.NONE,
    )
    if is_swish:
        editor.replace(gate).node(Op.MUL, [source, true], gate.outputs)
    else:
        inputs = editor.nodes[gate.index].inputs
        editor.update_node(gate, inputs=tuple(true if each is source else each for each in inputs))


def _regions(units: Units) -> Iterator[Region]:
    seen: set[Layer] = set()
    for layer in units.layers:
        if layer not in seen and not layer.is_uint8 and (region := _region(units, layer)):
            seen.update(region.writers)
            yield region


def _region(units: Units, writer: Layer, *, ends_at_sums: bool = False) -> Region | None:
    region = Region([writer.node.output], ends_at_sums=ends_at_sums)
    is_closed = all(_extend(units, region, tensor) for tensor in region.tensors)  # The list grows meanwhile.
    return region if is_closed and region.readers else None


def _extend(units: Units, region: Region, tensor: Tensor) -> bool:
    """Adds what the tensor's gains reach. False if they reach something that cannot undo them."""
    graph, channels = units.graph, region.tensors[0].shape[-1:]
    if not (producer := graph.producer(tensor)) or tensor in graph.outputs or tensor.shape[-1:] != channels:
        return False
    reached: list[Tensor] = []
    if layer := units.layer_of.get(producer):
        region.writers.append(layer)
        if layer.is_table or _activation(producer) not in _UNBOUNDED:
            return False
    elif carried := _carried(units, producer):
        reached += carried
    else:
        return False
    for reader in graph.consumers(tensor):
        carried = _carried(units, reader)
        if layer := units.layer_of.get(reader):
            region.readers.append(layer)
            if not (layer.mixes_channels or layer.is_depthwise):
                return False
        elif region.ends_at_sums and reader.op is Op.ADD and tensor.rank == 4:
            region.gates.append((reader, tensor))
        elif tensor in carried:
            reached.append(reader.output)
        elif not (reader.op is Op.LOGISTIC and _is_gated(units, tensor)):
            return False
        if reader.op in (Op.HARD_SWISH, Op.LOGISTIC):
            region.gates.append((reader, tensor))
    region.tensors += (each for each in dict.fromkeys(reached) if each not in region.tensors)
    return True


def _carried(units: Units, node: Node) -> Sequence[Tensor]:
    """The inputs whose gains are those of the output."""
    if node not in units.owners or node in units.layer_of or _activation(node) not in _UNBOUNDED:
        return ()
    graph, sources = units.graph, activations(units.graph, node)
    first = sources[0]
    if node.op in (Op.ADD, Op.SUB):
        return sources if len(sources) == 2 else ()
    if node.op is Op.MUL:  # The other is a gate, with its own true values.
        is_second = len(sources) == 2 and (sources[1].size > first.size or _is_sigmoid(units, first))
        return () if len(sources) == 2 and sources[1] is first else [sources[is_second]]
    if node.op is Op.HARD_SWISH:
        is_alone = len(graph.consumers(first)) == 1
        return [first] if is_alone and _is_gated(units, first) else ()
    if node.op in (Op.MEAN, Op.PAD, Op.MIRROR_PAD, Op.PADV2):
        if not (table := stored_constant(graph, node.input(1))):
            return ()
        if node.op is Op.MEAN:
            return () if first.rank - 1 in table.value() % first.rank else [first]
        value = node.optional_input(2) and stored_constant(graph, node.input(2))
        is_unscaled = node.op is not Op.PADV2 or (value and (value.value() == 0).all())
        is_lowest = value and (value.value() < -1e30).all()
        return [first] if (is_unscaled or is_lowest) and not table.value()[-1].any() else ()
    keeps_channels = node.op in VIEWS and first.shape[-1:] == node.output.shape[-1:]
    return [first] if node.op in _BY_CHANNEL or keeps_channels else ()


def _is_gated(units: Units, tensor: Tensor) -> bool:
    """Only an image that comes straight from a layer is given a gate."""
    return tensor.rank == 4 and units.graph.producer(tensor) in units.layer_of


def _is_sigmoid(units: Units, tensor: Tensor) -> bool:
    return bool((node := units.graph.producer(tensor)) and node.op is Op.LOGISTIC)


def _activation(node: Node) -> Activation:
    return Activation(node.options.fields.get("fused_activation_function", Activation.NONE))
