"""From what the search for precisions found to its part of the report."""

import math
from collections.abc import Iterator
from typing import Any

from delegatebench.quantize.layers import Layer, Precision
from delegatebench.results.optimize import Attempt, LayerPrecision, SampleCounts, TradeOff
from delegatebench.search.precision.finding import Mixing
from delegatebench.search.precision.quantizing import Outcome, Quantizing
from delegatebench.search.precision.trials import Trial
from delegatebench.search.stopwatch import Stopwatch

_ARITHMETIC = (Precision.STATIC, Precision.DYNAMIC)
_MOST_TIMED_SECS = 0.05  # Of a slower model, only the candidates that the report names are timed.


def precision_fields(search: Quantizing, outcome: Outcome, stopwatch: Stopwatch | None) -> dict[str, Any]:
    chosen, (looser, other) = outcome.trial, outcome.looser or (0, None)
    made = search.finder.trials.made if search.finder else []
    for trial in made if stopwatch else ():
        assert stopwatch
        if trial in (chosen, other, made[0]) or stopwatch.seconds <= _MOST_TIMED_SECS:
            trial.time = stopwatch.ratio(trial.model)
    attempts = {trial: _attempt(search, trial, is_chosen=trial is chosen) for trial in made}
    return {
        "samples": SampleCounts(**{part: len(each) for part, each in search.split._asdict().items()}),
        "layers": tuple(_layers(search, chosen)),
        "attempts": tuple(attempts.values()),
        "fall_backs": outcome.fall_backs,
        "trade_off": TradeOff(min_similarity=looser, attempt=attempts[other]) if other else None,
    }


def _attempt(search: Quantizing, trial: Trial, *, is_chosen: bool) -> Attempt:
    # Gates add layers only to a model that is int8 throughout.
    in_int8 = [precision in _ARITHMETIC for precision in trial.mix[: len(search.macs)]]
    return Attempt(
        layers={str(each): trial.mix.count(each) for each in Precision if each in trial.mix},
        methods=trial.methods,
        int8_macs=float(search.macs @ in_int8 / (search.all_macs or 1)),
        similarity=trial.similarity,
        speed_up=trial.time and 1 / trial.time,
        size_bytes=trial.model.source.size,
        is_chosen=is_chosen,
    )


def _layers(search: Quantizing, trial: Trial | None) -> Iterator[LayerPrecision]:
    for unit, layer in enumerate(search.units.layers):
        precision = trial.mix[unit] if trial else Precision.STORED
        if search.units.is_whole:
            precision = layer.precisions[-1]
        yield LayerPrecision(
            name=layer.node.name,
            op=layer.node.op_name,
            macs=int(search.macs[unit]),
            precision=str(layer.stored_weights.dtype if precision is Precision.STORED else precision),
            reason=_reason(search, unit, layer, precision),
        )


def _reason(search: Quantizing, unit: int, layer: Layer, precision: Precision) -> str:
    if not (costing := search.costing):
        return f"the backend computes only in {'integers' if search.units.is_whole else 'float'}"
    times, finder = costing.times[unit], search.finder
    fastest = finder.mix[unit] if finder else Precision.STORED
    barred = search.placement.barred
    is_given_up = list(Precision).index(fastest) > list(Precision).index(precision)
    if isinstance(finder, Mixing) and finder.errors and is_given_up and (unit, fastest) not in barred:
        share = finder.errors[unit].get(fastest, 0) / (finder.allowed or 1)
        return f"{fastest} would take about {share:.0%} of the allowed error"
    if precision in _ARITHMETIC:
        if not costing.is_timed:
            return "more of the work is in int8; no time was measured"
        gain = times[Precision.STORED] / times[precision] if times[precision] else 0
        return f"{gain:.1f} times as fast" if gain >= 1.05 else "it saves a conversion, or is as fast"
    smaller = ", and the file is smaller" * (precision is Precision.WEIGHTS)
    if layer.is_table:
        return f"a table is only read{smaller}"
    refusal = barred.get((unit, Precision.STATIC))
    if not refusal and times.get(Precision.STATIC, math.inf) < times[Precision.STORED]:
        refusal = "static int8 would win too little for its conversions and its error"
    return (refusal or "int8 arithmetic was measured to be no faster") + smaller
