"""Rules on the composites and custom ops that the accelerator runs as one kernel."""

from collections.abc import Iterator
from typing import Any

from delegatebench.backends.checks import first_fault, listed
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.rules.parsing import as_bhwc
from delegatebench.model import Node, Op

from ..ops import (
    ATTENTION,
    CACHE_UPDATE,
    COMPOSITES,
    CUSTOM_NORMS,
    GROUP_NORM,
    PARSERS,
    RMS_NORM,
    ROTARY,
    RUNTIME_BMM,
    rule,
)
from .operands import has_value

_COMPOSITE = [Op.STABLEHLO_COMPOSITE]
_OWN_PARSERS = "ml_drift_delegate/delegate/composite: each parser's IsSupported"
_AS_EXPORTED = "Export the layer as litert-torch does, or without marking it as a composite."
_AXES = "_TENSOR_V1_reduction_axes"
_BMM_PARAMETERS = (1, 1, 1, 7)
_ATTRIBUTES = {
    GROUP_NORM: ("epsilon",),
    CACHE_UPDATE: ("kv_cache_batch_size", "cache_size", "head_size"),
    RUNTIME_BMM: ("is_global", "is_src"),
}


@rule(
    "composite.name",
    ops=_COMPOSITE,
    requires=f"the composite is {listed(sorted(COMPOSITES))}",
    fix="Export without marking it as a composite, so that the ops inside can join their neighbours.",
    upstream=f"{PARSERS}: NewOperationParser",
)
def composite_name(node: Node, scope: Scope) -> Violation | None:
    return None if node.composite in COMPOSITES else Violation(f"it is {node.label}")


@rule(
    "composite.operands",
    ops=_COMPOSITE,
    requires="the composite has as many inputs as its kernel",
    fix=_AS_EXPORTED,
    upstream=_OWN_PARSERS,
)
def composite_operands(node: Node, scope: Scope) -> Violation | None:
    counts = COMPOSITES.get(node.label)
    if not counts or len(node.inputs) in counts:
        return None
    return Violation(f"it has {len(node.inputs)}, not {listed(counts)}")


def _is_layer_norm(attributes: dict[str, Any]) -> bool:
    """One composite stands for both norms."""
    return bool(attributes["sub_type"]) if "sub_type" in attributes else _AXES not in attributes


@rule(
    "composite.attributes",
    ops=_COMPOSITE,
    requires="the composite has the attributes that its kernel reads",
    fix=_AS_EXPORTED,
    upstream=_OWN_PARSERS,
)
def composite_attributes(node: Node, scope: Scope) -> Violation | None:
    if not (wanted := _ATTRIBUTES.get(node.label)):
        return None
    given = node.attributes()
    if node.composite == GROUP_NORM and not _is_layer_norm(given):
        wanted = (*wanted, "num_groups")
    return first_fault(f"it lacks {name}" for name in wanted if name not in given)


@rule(
    "norm.weights",
    ops=[*_COMPOSITE, *CUSTOM_NORMS],
    requires="a norm's scale and bias are constants, with one value for each channel",
    fix="Apply the scale and the bias after the norm, with MUL and ADD.",
)
def norm_weights(node: Node, scope: Scope) -> Violation | None:
    if node.composite not in (None, GROUP_NORM, RMS_NORM):
        return None
    source = node.input(0)
    channels = source.shape[-1] if node.composite == GROUP_NORM else as_bhwc(source.shape)[-1]
    for weights in node.present_inputs[1:]:
        if node.composite != GROUP_NORM and not has_value(weights, scope):
            return Violation("one is computed at run time")
        if not weights.rank or not weights.size == weights.shape[-1] == channels:
            return Violation(f"one is {weights.type_text}, for {source.type_text}")
    return None


@rule(
    "norm.axes",
    ops=_COMPOSITE,
    requires="the channels come last, and a layer norm reduces only them",
    fix="Transpose to channels-last before the norm.",
)
def norm_axes(node: Node, scope: Scope) -> Violation | None:
    if node.composite != GROUP_NORM:
        return None
    given, last = node.attributes(), node.input(0).rank - 1
    is_group_norm = not _is_layer_norm(given)
    if is_group_norm and given.get("channel_axis", last) != last:
        return Violation(f"channel_axis is {given['channel_axis']}, not {last}")
    wanted = list(range(1, last + 1)) if is_group_norm and "sub_type" in given else [last]
    axes = given[_AXES].get("TENSOR_DATA") if isinstance(given.get(_AXES), dict) else wanted
    return None if axes == wanted else Violation(f"it reduces axes {axes}, not {wanted}")


def _attention_faults(node: Node) -> Iterator[str]:
    query, key, value, *masks = (as_bhwc(tensor.shape) for tensor in node.present_inputs)
    if key != value or query[-1] != key[-1]:
        yield f"the query, key and value are {listed((t.type_text for t in node.present_inputs[:3]), 'and')}"
    if masks and masks[0][-1] != key[1]:
        yield f"the mask is {node.input(3).type_text}, for {key[1]} keys"


def _rotary_faults(node: Node) -> Iterator[str]:
    source, positions = node.input(0), node.present_inputs[-1]
    length = positions.shape[-1] if positions.rank == 2 else as_bhwc(positions.shape)[2]
    if length != as_bhwc(source.shape)[2] or positions.shape[0] not in (1, source.shape[0]):
        yield f"the positions are {positions.type_text}, for {source.type_text}"


def _product_faults(node: Node) -> Iterator[str]:
    left, right, parameters = node.present_inputs
    if left.shape[-1] != right.shape[-1]:
        yield f"the operands are {left.type_text} and {right.type_text}"
    if as_bhwc(parameters.shape) != _BMM_PARAMETERS:
        yield f"the parameters are {parameters.type_text}, not {list(_BMM_PARAMETERS)}"


_SHAPE_FAULTS = {ATTENTION: _attention_faults, RUNTIME_BMM: _product_faults} | dict.fromkeys(
    ROTARY, _rotary_faults
)


@rule(
    "composite.shapes",
    ops=_COMPOSITE,
    requires="keys and values have one shape, and the other operands of attention match them",
    fix=_AS_EXPORTED,
    upstream=_OWN_PARSERS,
)
def composite_shapes(node: Node, scope: Scope) -> Violation | None:
    faults = _SHAPE_FAULTS.get(node.label)
    return (
        first_fault(faults(node)) if faults and len(node.present_inputs) in COMPOSITES[node.label] else None
    )
