"""From each node's errors to the ranked layers, with their causes in words."""

from dataclasses import dataclass

import numpy as np

from delegatebench import codes
from delegatebench.analysis.schemes import Scheme, layer_scheme
from delegatebench.analysis.stated_ranges import real_range
from delegatebench.errors import EngineError
from delegatebench.evaluate.layers import LayerSurvey
from delegatebench.evaluate.paired import Callers
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.real_values import is_quantized, to_real
from delegatebench.model import Node, Op, Subgraph, Tensor
from delegatebench.notices import Notice
from delegatebench.results.accuracy import Blame, Layer, LayerCause
from delegatebench.targets.target import Target
from delegatebench.verify.fidelity.advice import WEIGHTED_OPS, Adviser, Remedy, quantizer_of
from delegatebench.verify.fidelity.diagnosis import WORTH_FIXING
from delegatebench.verify.fidelity.input_ranges import range_fit, span_text
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.node_errors import Fit, NodeError
from delegatebench.verify.fidelity.ranges import SCALE_KEEPERS, sharers
from delegatebench.verify.fidelity.weights import node_weights

_NOT_THE_SAME_WEIGHTS = 0.3  # Even 4 bits with one scale usually stay below this.
_OF_RANGES = ("coarse_scale", "clipping")  # Steps so coarse can end the range below the values, too.
_ERASED = 0.99  # The weight that a softmax gives a masked score, against one that is not.


@dataclass(frozen=True)
class _Finding:
    cause: LayerCause
    message: str
    advice: Remedy


class _Ranking:
    def __init__(self, survey: LayerSurvey, adviser: Adviser) -> None:
        self._pairing, self._adviser = survey.pairing, adviser
        self._graph, self._reference = (
            side.entry.subgraph for side in (survey.interface.model, survey.interface.reference)
        )
        self._errors = {tensor: error for tensor, error in survey.errors.items() if error.values}

    def layers(self) -> list[Layer]:
        """A node with several outputs appears once, with its worst."""
        layers = {tensor: self._layer(error) for tensor, error in self._errors.items()}
        for tensor, error in self._errors.items():
            source = error.node.present_inputs[0]
            if source in layers and _misreads_scale(error, self._errors[source]):
                message = f"Its scale is not the one that node {error.node.index} was quantized for."
                advice = Remedy("Quantize the model again, and edit no scale afterwards.")
                finding = _Finding(layers[source].cause or "arithmetic", message, advice)
                layers[source] = _charged(layers[source], error.own_error, finding)
                layers[tensor] = self._layer(error.without_rest())
            elif padded := self._padding_behind(error):
                layers[padded] = _charged(layers[padded], error.own_error, self._of_padding(error, padded))
                layers[tensor] = self._layer(error.without_output())
        by_node: dict[int, Layer] = {}
        for layer in sorted(layers.values(), key=lambda layer: -layer.own_error):
            by_node.setdefault(layer.node, layer)
        return list(by_node.values())

    def _layer(self, error: NodeError) -> Layer:
        node, (cause, fit) = error.node, error.cause()
        setter = self._range_setter(fit)
        layer = Layer(
            subgraph=self._graph.index,
            node=node.index,
            op=node.op_name,
            name=node.name,
            own_error=error.own_error,
            total_error=error.total_error,
            cause=None,
            at="output" if fit is error.output else "input",
            quantized=real_range(fit.tensor) if fit.watch else None,
            step=fit.tensor.scale if fit.watch else None,
            seen=fit.seen,
            clipped=fit.watch.clipped_share if fit.watch else None,
            range_of=setter.node.index if setter else None,
            histogram=fit.histogram(),
            weights_error=error.weights_error,
            paired_by=self._pairing.pairs[error.output.tensor].by,
            message=None,
            fix=None,
        )
        return _charged(layer, 0, self._finding(error, cause, fit)) if cause else layer

    def _finding(self, error: NodeError, cause: LayerCause, fit: Fit) -> _Finding:
        node, adviser, scheme = error.node, self._adviser, _scheme(self._graph, error.node)
        tensor = self._pairing.pairs[
            fit.tensor if fit.tensor in self._pairing.pairs else node.output
        ].reference
        original = self._pairing.nodes.get(node) or self._reference.producer(tensor)
        in_float = adviser.float_node(original, scheme) if original else adviser.float_tensor(tensor, scheme)
        if cause == "mask":
            return _Finding(cause, _mask_text(error), adviser.float_mask(tensor, scheme))
        if cause == "weights":
            return self._of_weights(error, original, in_float)
        if cause == "arithmetic" and not (fit.watch or error.weights_error):
            advice = Remedy("`diff` checks the delegate's arithmetic.")
            return _Finding(cause, "It is not quantized, yet it computes otherwise.", advice)
        if cause == "arithmetic" or not fit.seen:
            message = "Neither its ranges nor its weights explain it: it computes otherwise."
            return _Finding(cause, message, in_float)
        seen = span_text(fit.seen)
        if not fit.watch:
            message = (
                f"Its input spans {seen}, and is rounded to 8 bits as it runs, which outliers make coarse."
            )
            return _Finding(cause, message, adviser.float_inputs(original) if original else in_float)

        span, is_output = real_range(fit.tensor), fit is error.output
        held = f"Its {'output' if is_output else 'input'} holds {span_text(span)}"
        advice = adviser.float_tensor(tensor, scheme, [original] if original and is_output else [])
        if cause == "clipping":
            share = f"{fit.watch.clipped_share:.1%}" if fit.watch.clipped_share >= 0.001 else "under 0.1%"
            message = f"{held}, and the values span {seen}: {share} are clipped."
            return _Finding(cause, message, advice.after(f"{adviser.widen()} Or else:"))
        message = f"{held} in steps of {fit.tensor.scale:.3g}, and the values span {seen}."
        if error.root_error >= error.own_error:
            message += " They are variances that a norm divides by, and most are too small for such steps."
        elif setter := self._range_setter(fit):
            message += f" It must share the range of node {setter.node.index}, {setter.node.op_name}."
        elif range_fit(span, fit.seen, 0) == "too_wide":
            advice = adviser.narrow()
        return _Finding(cause, message, advice)

    def _of_weights(self, error: NodeError, original: Node | None, in_float: Remedy) -> _Finding:
        node, gap, scheme = error.node, error.weights_error or 0, _scheme(self._graph, error.node)
        tensor = max((each.tensor for each in node_weights(self._graph, node).values()), key=lambda t: t.size)
        message, advice = f"Its {tensor.dtype} weights are {gap:.1%} off the reference's.", in_float
        if max(gap, error.channel_error) < WORTH_FIXING / 3 and node.optional_input(2):
            message += " Its bias may be further off."
        layer = original if node.op in WEIGHTED_OPS else None
        if layer and tensor.quantization and not tensor.quantization.per_channel and tensor.rank > 1:
            message += " They share one scale"
            if error.channel_error > 2 * gap:
                message += f", which the largest set, so a typical channel is {error.channel_error:.1%} off"
            message, advice = f"{message}.", self._adviser.per_channel(layer, scheme)
        elif layer and tensor.dtype.bits < 8:
            advice = self._adviser.eight_bit_weights(layer, scheme)
        elif gap > _NOT_THE_SAME_WEIGHTS or tensor.dtype.numpy.kind == "f":
            advice = Remedy("Rounding does not explain that. Check that both files come from one checkpoint.")
        return _Finding("weights", message, advice)

    def _range_setter(self, fit: Fit) -> NodeError | None:
        """For a range that is far too wide: the node that fills it, where the two have to share one."""
        if not _is_too_wide(fit):
            return None
        others = (self._errors[t] for t in sharers(self._graph, fit.tensor) if t in self._errors)
        filling = (other for other in others if _padding(other.node) or not _is_too_wide(other.output))
        return min(filling, key=lambda other: other.node.index, default=None)

    def _padding_behind(self, error: NodeError) -> Tensor | None:
        """The output of the padding whose constant made this node's steps too coarse."""
        cause, fit = error.cause()
        setter = self._range_setter(fit) if cause in _OF_RANGES and fit is error.output else None
        return setter.node.output if setter and setter is not error and _padding(setter.node) else None

    def _of_padding(self, victim: NodeError, padded: Tensor) -> _Finding:
        fit, node = victim.output, self._errors[padded].node
        assert fit.seen
        message = (
            f"Its padding constant, {_padding(node):.4g}, widens the range that it shares with node "
            f"{victim.node.index} to {span_text(real_range(padded))}, in steps of {padded.scale:.3g}. "
            f"The values span {span_text(fit.seen)}."
        )
        original = self._pairing.nodes.get(victim.node)
        advice = self._adviser.float_tensor(
            self._pairing.pairs[fit.tensor].reference,
            _scheme(self._graph, node),
            [original] if original else [],
        )
        words = "Pad with a value within that span, or let the next layer pad for itself. Or else:"
        return _Finding("padding", message, advice.after(words))


def _charged(layer: Layer, own_error: float, finding: _Finding) -> Layer:
    own_error = max(own_error, layer.own_error)
    advice = finding.advice if own_error >= WORTH_FIXING else None
    return layer.model_copy(
        update={
            "own_error": own_error,
            "cause": finding.cause,
            "message": finding.message,
            "fix": advice and str(advice),
            "commands": advice.commands if advice else (),
        }
    )


def _scheme(graph: Subgraph, node: Node) -> Scheme:
    """Also for a node that is no layer, such as a lookup or an addition."""
    if scheme := layer_scheme(graph, node):
        return scheme
    kind = "full-integer" if is_quantized(node.output) else "weight-only"
    if kind == "weight-only" and any(t.quantization or t.block_quantization for t in node.present_inputs):
        kind = "dynamic-range"
    return Scheme(kind=kind, activations=str(node.output.dtype), weights="")


def _mask_text(error: NodeError) -> str:
    fit = error.output
    held = f"its output holds {span_text(real_range(fit.tensor))}" if fit.watch else "it is changed"
    if error.mask_leak >= _ERASED:
        return (
            f"The attention mask is erased: {held}, so 0 and {error.mask_value:.3g} became one value. "
            "The model attends to what it should ignore, such as padding."
        )
    if error.mask_leak >= error.own_error:
        return (
            f"The attention mask is weakened: {held}, so a masked score still counts {error.mask_leak:.0%}."
        )
    return (
        f"The attention mask's {error.mask_value:.3g} shares a range with the scores: {held} in steps of "
        f"{fit.tensor.scale:.3g}, and the scores span {span_text(fit.seen or (0, 0))}."
    )


def _is_too_wide(fit: Fit) -> bool:
    return bool(fit.watch and fit.seen and range_fit(real_range(fit.tensor), fit.seen, 0) == "too_wide")


def _padding(node: Node) -> float | None:
    """A PADV2's constant, if it lies at an end of the output's range, and so has set that."""
    constant = node.optional_input(2) if node.op is Op.PADV2 else None
    if not (constant and constant.is_constant and constant.size == 1 and is_quantized(node.output)):
        return None
    value, (low, high) = float(to_real(constant.value(), constant).item()), real_range(node.output)
    return value if abs(value) > (high - low) / 2 else None


def _misreads_scale(error: NodeError, source: NodeError) -> bool:
    """Whether the node is off because its input's scale was changed, and the node was not told."""
    node = error.node
    if not is_quantized(node.input(0)) or error.cause()[0] != "arithmetic":
        return False
    if node.op in SCALE_KEEPERS:
        return node.input(0).scale != node.output.scale and source.output.error > error.output.error
    weights, bias = node.optional_input(1), node.optional_input(2)
    if not (weights and weights.quantization and bias and bias.is_constant and bias.quantization):
        return False
    implied = bias.quantization.scales[0] / (weights.quantization.scales[0] or 1)
    return not np.isclose(implied, node.input(0).scale, rtol=0.02, atol=0)


def adviser_for(interface: Interface) -> Adviser:
    reference = interface.reference
    quantizer = quantizer_of(interface.model.model, reference.model)
    return Adviser(quantizer, reference.model, reference.entry.subgraph)


def blamed_layers(
    target: Target, callers: Callers, interface: Interface, source: Feed
) -> tuple[list[Layer], Blame | None, list[Notice]]:
    inner, adviser = LayerSurvey(interface), adviser_for(interface)
    try:
        inner.run(target, callers, source, inner.chosen(len(source)))
    except EngineError as error:
        return [], None, [layers_unchecked(error)]
    unpaired = len(inner.pairing.unpaired)
    blame = Blame(samples=inner.samples, unpaired_nodes=unpaired, quantizer=adviser.quantizer)
    return _Ranking(inner, adviser).layers(), blame, []


def layers_unchecked(error: Exception) -> Notice:
    return Notice(codes.LAYERS_UNCHECKED, f"The layers could not be looked at: {error}")
