"""A cause that is wider than one layer: the calibration, or the kind of quantization."""

from collections.abc import Sequence
from typing import Literal

from delegatebench.analysis.schemes import schemes
from delegatebench.model import Model
from delegatebench.results.accuracy import Diagnosis, InputRange, Layer
from delegatebench.verify.fidelity.advice import Adviser, Remedy
from delegatebench.verify.fidelity.input_ranges import misfit_text, range_fit

WORTH_FIXING = 0.03  # A sound int8 layer's own error is about 0.01.
_TOO_MANY_TO_FIX = 8  # Layers, one at a time.
_OUTPUT_IS_OFF = 0.1


def diagnosis(
    model: Model,
    inputs: Sequence[InputRange],
    layers: Sequence[Layer],
    adviser: Adviser,
    *,
    is_generated: bool,
) -> Diagnosis | None:
    """Generated inputs say nothing of ranges. They do show a broken mask, and coarse weights."""
    if layers and layers[0].own_error < WORTH_FIXING:
        return None
    found = None if is_generated else _calibration(inputs, layers, adviser)
    return found or _recipe(model, layers, adviser, is_generated)


def _calibration(inputs: Sequence[InputRange], layers: Sequence[Layer], adviser: Adviser) -> Diagnosis | None:
    """An input's range is wrong, or the ranges of a third of the layers that have one of their own."""
    fits = [
        range_fit(layer.quantized, layer.seen, layer.clipped or 0)
        for layer in layers
        if layer.quantized
        and layer.seen
        and layer.range_of is None
        and layer.cause not in ("mask", "padding")
    ]
    wrong = {"wide": fits.count("too_wide"), "narrow": fits.count("too_narrow")}
    way, count = max(wrong.items(), key=lambda item: item[1])
    findings = [misfit_text(each) for each in inputs if each.fit != "fits"]
    if not (findings or count >= max(2, len(fits) / 3)):
        return None
    # Where the inputs fit, these may be the very samples that it was calibrated on.
    advice = adviser.recalibrate() if findings else adviser.narrow() if way == "wide" else adviser.widen()
    if count:
        findings.append(f"The range is far too {way} in {count:,} of {len(fits):,} quantized layers.")
    return _diagnosis("calibration", " ".join(findings), advice)


def _recipe(model: Model, layers: Sequence[Layer], adviser: Adviser, is_generated: bool) -> Diagnosis | None:
    """So many layers lose to one choice, and the output so much, that another recipe is the better fix."""
    last = max(layers, key=lambda layer: layer.node, default=None)
    if not (last and (uses := schemes(model))) or (last.total_error or 0) < _OUTPUT_IS_OFF:
        return None
    blamed, scheme = [layer for layer in layers if layer.fix], uses[0]
    by_weights = sum(layer.cause == "weights" for layer in blamed)
    by_ranges = sum(layer.cause in ("clipping", "coarse_scale", "mask") for layer in blamed)
    lose = f"of {len(layers):,} layers each lose {WORTH_FIXING:.0%} or more to"
    if scheme.weights in ("int4", "int2") and by_weights >= max(_TOO_MANY_TO_FIX, by_ranges):
        message = f"{by_weights:,} {lose} their {scheme.weights} weights."
        return _diagnosis("recipe", message, adviser.eight_bit_recipe(scheme))
    mask = next((layer for layer in blamed if layer.cause == "mask"), None)
    is_shown = mask or not is_generated
    if scheme.kind == "full-integer" and is_shown and by_ranges >= max(_TOO_MANY_TO_FIX, by_weights):
        message = f"{by_ranges:,} {lose} the one range that each {scheme.activations} tensor has."
        if mask:
            message += f" Node {mask.node} breaks the attention mask."
        return _diagnosis("recipe", message, adviser.dynamic_range())
    return None


def _diagnosis(kind: Literal["calibration", "recipe"], message: str, advice: Remedy) -> Diagnosis:
    return Diagnosis(kind=kind, message=message, fix=str(advice), commands=advice.commands)
