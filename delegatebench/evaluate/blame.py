"""From each node's errors to the ranked layers, their causes in words, and what lies behind them all."""

from collections.abc import Sequence

import numpy as np

from delegatebench import codes
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.errors import EngineError
from delegatebench.evaluate.layers import LayerSurvey
from delegatebench.evaluate.paired import Callers
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.real_values import is_quantized, real_range
from delegatebench.model import Node, Op, Subgraph
from delegatebench.notices import Notice
from delegatebench.results.accuracy import Blame, Diagnosis, InputRange, Layer, LayerCause
from delegatebench.targets.target import Target
from delegatebench.verify.fidelity.advice import Adviser, quantizer_of
from delegatebench.verify.fidelity.input_ranges import misfit_text, range_fit, span_text
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.node_errors import Fit, NodeError
from delegatebench.verify.fidelity.weights import node_weights

WORTH_FIXING = 0.03  # A sound int8 layer's own error is about 0.01.
_NOT_THE_SAME_WEIGHTS = 0.3  # Even 4 bits with one scale usually stay below this.
_SCALE_KEEPERS = VIEWS | {Op.TRANSPOSE, Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D, Op.SLICE, Op.STRIDED_SLICE}


def ranked_layers(survey: LayerSurvey, adviser: Adviser) -> list[Layer]:
    """A node with several outputs appears once, with its worst."""
    errors = {tensor: error for tensor, error in survey.errors.items() if error.values}
    layers = {tensor: _layer(survey, error, adviser) for tensor, error in errors.items()}
    for tensor, error in errors.items():
        source = error.node.present_inputs[0]
        if source in layers and _misreads_scale(error, errors[source]):
            reader, writer = layers[tensor], layers[source]
            message = f"Its scale is not the one that node {reader.node} was quantized for."
            update = {"message": message, "fix": "Quantize the model again, and edit no scale afterwards."}
            layers[source] = writer.model_copy(
                update=update | {"own_error": max(writer.own_error, reader.own_error)}
            )
            layers[tensor] = _layer(survey, error.without_rest(), adviser)
    by_node: dict[int, Layer] = {}
    for layer in sorted(layers.values(), key=lambda layer: -layer.own_error):
        by_node.setdefault(layer.node, layer)
    return list(by_node.values())


def diagnosis(inputs: Sequence[InputRange], layers: Sequence[Layer], adviser: Adviser) -> Diagnosis | None:
    """Calibration is to blame where an input's range is wrong, or the ranges of a third of the layers."""
    fits = [
        range_fit(layer.quantized, layer.seen, layer.clipped or 0)
        for layer in layers
        if layer.quantized and layer.seen
    ]
    wrong = {"wide": fits.count("too_wide"), "narrow": fits.count("too_narrow")}
    way, count = max(wrong.items(), key=lambda item: item[1])
    findings = [misfit_text(each) for each in inputs if each.fit != "fits"]
    is_harmless = layers and layers[0].own_error < WORTH_FIXING
    if is_harmless or not (findings or count >= max(2, len(fits) / 3)):
        return None
    if count:
        findings.append(f"The range is far too {way} in {count:,} of {len(fits):,} quantized layers.")
    fix = f"{adviser.recalibrate()} If they were, it is these samples that are scaled wrongly."
    return Diagnosis(kind="calibration", message=" ".join(findings), fix=fix)


def _misreads_scale(error: NodeError, source: NodeError) -> bool:
    """Whether the node is off because its input's scale was changed, and the node was not told."""
    node = error.node
    if not is_quantized(node.input(0)) or error.cause()[0] != "arithmetic":
        return False
    if node.op in _SCALE_KEEPERS:
        return node.input(0).scale != node.output.scale and source.output.error > error.output.error
    weights, bias = node.optional_input(1), node.optional_input(2)
    if not (weights and weights.quantization and bias and bias.is_constant and bias.quantization):
        return False
    implied = bias.quantization.scales[0] / (weights.quantization.scales[0] or 1)
    return not np.isclose(implied, node.input(0).scale, rtol=0.02, atol=0)


def _layer(survey: LayerSurvey, error: NodeError, adviser: Adviser) -> Layer:
    node, graph = error.node, survey.interface.model.entry.subgraph
    cause, fit = error.cause()
    message, fix = _explained(graph, error, cause, fit, adviser) if cause else (None, None)
    return Layer(
        subgraph=graph.index,
        node=node.index,
        op=node.op_name,
        name=node.name,
        own_error=error.own_error,
        total_error=error.total_error,
        cause=cause,
        at="output" if fit is error.output else "input",
        quantized=real_range(fit.tensor) if fit.watch else None,
        step=fit.tensor.scale if fit.watch else None,
        seen=fit.seen,
        clipped=fit.watch.clipped_share if fit.watch else None,
        histogram=fit.histogram(),
        weights_error=error.weights_error,
        paired_by=survey.pairing.pairs[error.output.tensor].by,
        message=message,
        fix=fix if error.own_error >= WORTH_FIXING else None,
    )


def _explained(
    graph: Subgraph, error: NodeError, cause: LayerCause, fit: Fit, adviser: Adviser
) -> tuple[str, str]:
    node = error.node
    if cause == "weights":
        return _of_weights(graph, node, error.weights_error or 0, adviser)
    if cause == "arithmetic" and not (fit.watch or error.weights_error):
        return "It is not quantized, yet it computes otherwise.", "`diff` checks the delegate's arithmetic."
    if cause == "arithmetic" or not fit.seen:
        return "Neither its ranges nor its weights explain it: it computes otherwise.", adviser.keep_float(
            node
        )
    subject, seen = "Its output" if fit is error.output else "Its input", span_text(fit.seen)
    if not fit.watch:
        message = f"Its input spans {seen}, and is rounded to 8 bits as it runs, which outliers make coarse."
        return message, adviser.float_inputs(node)
    span, clipped, step = real_range(fit.tensor), fit.watch.clipped_share, fit.tensor.scale
    held = f"{subject} holds {span_text(span)}"
    if cause == "clipping":
        return f"{held}, and the values span {seen}: {clipped:.1%} are clipped.", adviser.widen()
    message = f"{held} in steps of {step:.3g}, and the values span {seen}."
    return message, adviser.narrow() if range_fit(span, fit.seen, 0) == "too_wide" else adviser.finer(node)


def _of_weights(graph: Subgraph, node: Node, error: float, adviser: Adviser) -> tuple[str, str]:
    tensor = max((each.tensor for each in node_weights(graph, node).values()), key=lambda each: each.size)
    message = f"Its {tensor.dtype} weights are {error:.1%} off the reference's."
    if error < WORTH_FIXING / 3 and node.optional_input(2):
        message = f"{message} Its bias may be further off."
    if tensor.quantization and not tensor.quantization.per_channel and tensor.rank > 1:
        return f"{message} They share one scale.", adviser.per_channel()
    if tensor.dtype.bits < 8:
        return message, adviser.eight_bit_weights(node)
    if error > _NOT_THE_SAME_WEIGHTS or tensor.dtype.numpy.kind == "f":
        return message, "Rounding does not explain that. Check that both files come from one checkpoint."
    return message, adviser.keep_float(node)


def blamed_layers(
    target: Target, callers: Callers, interface: Interface, source: Feed
) -> tuple[list[Layer], Blame | None, list[Notice]]:
    inner, quantizer = LayerSurvey(interface), quantizer_of(interface.model.model, interface.reference.model)
    try:
        inner.run(target, callers, source, inner.chosen(len(source)))
    except EngineError as error:
        return [], None, [layers_unchecked(error)]
    blame = Blame(samples=inner.samples, unpaired_nodes=len(inner.pairing.unpaired), quantizer=quantizer)
    return ranked_layers(inner, Adviser(quantizer, interface.model.entry.subgraph)), blame, []


def layers_unchecked(error: Exception) -> Notice:
    return Notice(codes.LAYERS_UNCHECKED, f"The layers could not be looked at: {error}")
