"""The original model on every input and size that a rewritten one will be held to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import (
    WORKER_LOST,
    DelegateBenchError,
    InputError,
    MemoryLimitError,
    ModelError,
    UnsupportedOpError,
)
from delegatebench.evaluate.bindings import reference_binding
from delegatebench.inputs.calls import Calls, call_inputs, is_stateful
from delegatebench.inputs.feeds import Feed, evenly
from delegatebench.inputs.generators import Faded, Spiked, Stressed
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Model, Shape
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.search.arithmetics import KnownCall
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import is_all_nan, output_differences
from delegatebench.verify.criteria import STRESSED_REWRITE
from delegatebench.verify.health import ignores_input
from delegatebench.verify.infinities import without_clamping
from delegatebench.verify.tolerance import Difference

GENERATED_CALLS = 4
STEP_CALLS = 18  # One step inside a model grows only on some inputs, so those rewrites get more.
MOST_DATA_SAMPLES = 32
SAMPLES_ON_ENGINES = 8  # Of the data, in each other arithmetic.
_LAST_BITS, _NUDGES = 2**-20, 3
_NAN = "nan"
_LEAST_EXTENT = 8  # A shorter axis is seldom one of space or time.


@dataclass
class Series:
    """Consecutive calls of one signature at one size, and the original's outputs."""

    binding: Binding  # Of the original, on the builtin kernels.
    calls: Calls
    names: Sequence[str]
    kind: Literal["ordinary", "data", "resized", "stress", "odd"] = "ordinary"
    engine: str = "numpy"
    expected: Calls = ()
    may_spread_nan: bool = False  # In an output that has NaN or Inf anyway.

    def differences(self, call: int, actual: Sequence[Array]) -> list[Difference]:
        expected = self.expected[call]
        if self.may_spread_nan:
            actual = list(map(_without_spread_nan, actual, expected))
        if self.kind in ("stress", "odd") and actual and self.names[call] != _NAN:
            actual, expected = zip(*map(without_clamping, actual, expected), strict=True)
        return output_differences(self.binding.entry.subgraph, actual, expected) or [Difference(0, 0, 0)]

    def outputs(self, worker: Worker, model: Model) -> Calls:
        return worker.outputs(self.engine, Binding(model, self.binding.config), self.calls)

    def is_rounding(self, worker: Worker, call: int, difference: Difference) -> bool:
        """Whether the original moves about as far when its inputs change in their last bits.

        A logarithm of a sum that nearly cancels does, and then any other order of that sum shows.
        """
        is_float = difference.steps is None and STRESSED_REWRITE.allows(difference)
        if not is_float or self.kind in ("stress", "odd") or is_stateful(self.binding):
            return False
        rng, inputs = np.random.default_rng(0), self.calls[call]
        nudged = [
            [
                (each * rng.uniform(1 - _LAST_BITS, 1 + _LAST_BITS, each.shape)).astype(each.dtype)
                if each.dtype == np.float32
                else each
                for each in inputs
            ]
            for _ in range(_NUDGES)
        ]
        moves = (self.differences(call, each) for each in worker.outputs(self.engine, self.binding, nudged))
        return difference.relative <= 2 * max(each.relative for each in chain(*moves))

    def known_calls(self) -> list[KnownCall]:
        found = [
            KnownCall(*each, self.kind == "stress")
            for each in zip(self.names, self.calls, self.expected, strict=True)
        ]
        return found[:SAMPLES_ON_ENGINES] if self.kind == "data" else found


@dataclass
class OriginalRuns:
    """On our kernels, which are exact, or else on LiteRT's."""

    worker: Worker
    most_data_samples: int = MOST_DATA_SAMPLES
    may_spread_nan: bool = False  # From an input that has NaN or Inf, as a weight of zero spreads it.
    series: list[Series] = field(default_factory=list)
    refused: list[Series] = field(default_factory=list)  # Sizes at which the result must not run.

    def learn(
        self, binding: Binding, data: Feed | None, *, is_frozen: bool, has_steps: bool
    ) -> dict[int, Shape]:
        """Runs one signature. Returns the shapes of its open inputs that are its usual size."""
        resizable = {
            n: shape for n, shape in open_inputs(binding.entry.subgraph).items() if n not in binding.given
        }
        stated = {n: binding.input_shapes[n] for n in resizable}
        errors, ran = list[DelegateBenchError](), list[dict[int, Shape]]()
        for shapes in [stated] if is_frozen or not resizable else [stated, resizable]:
            try:
                calls = _generated(
                    at_shapes(binding, shapes), 2 if ran else STEP_CALLS if has_steps else GENERATED_CALLS
                )
            except ModelError as refusal:  # It declares a -1, and has a shape written in all the same.
                errors.append(refusal)
                continue
            series = Series(
                reference_binding(at_shapes(binding, shapes)), calls, ["generated inputs"] * len(calls)
            )
            if error := self._learn(series):
                errors.append(error)
            else:
                ran.append(shapes)
        if not ran:
            raise errors[0]
        shapes = ran[-1] if binding.open_inputs else ran[0]
        usual = reference_binding(at_shapes(binding, shapes))
        if data:
            chosen = evenly(len(data), self.most_data_samples)
            if error := self._learn(
                Series(usual, list(map(data.stored, chosen)), list(map(data.name, chosen)), "data")
            ):
                raise error
        self._learn_extremes(usual)
        self._learn_other_sizes(usual, is_frozen=is_frozen)
        return shapes

    def _learn_extremes(self, binding: Binding) -> None:
        """An input on which the original fails, as with an index computed from NaN, is left out."""
        stress = Stressed(binding)
        calls, names = list(stress), list(map(stress.name, range(len(stress))))
        if calls and (is_stateful(binding) or self._learn(Series(binding, calls, names, "stress"))):
            for inputs, name in zip(calls, names, strict=True):
                self._learn(Series(binding, [inputs], [name], "stress"))
        for name, spikes in {_NAN: [math.nan], "inf": [math.inf, -math.inf]}.items():
            if calls := list(Spiked(binding, spikes)):
                self._learn(Series(binding, calls, [name], "odd", may_spread_nan=self.may_spread_nan))

    def _learn_other_sizes(self, binding: Binding, *, is_frozen: bool) -> None:
        """LiteRT resizes any input, whatever the file declares."""
        for shapes in () if binding.given or binding.stage else other_sizes(binding):
            sized = at_shapes(binding, shapes)
            with suppress(ModelError, InputError, MemoryLimitError):
                calls = [
                    [
                        np.resize(value, shapes.get(n, value.shape))
                        for n, value in enumerate(self._mixed(binding))
                    ]
                ]
                series = Series(
                    sized,
                    calls,
                    [f"inputs of {', '.join(str(list(each)) for each in shapes.values())}"],
                    "resized",
                )
                if is_frozen or self._learn(series):
                    self.refused.append(series)

    def _mixed(self, binding: Binding) -> list[Array]:
        """Two samples end to end, so that the rows of a larger batch differ."""
        pairs = zip(input_values(binding, 0), input_values(binding, 1), strict=True)
        return [np.concatenate(pair) if pair[0].ndim > 1 else pair[0] for pair in pairs]

    def _learn(self, series: Series) -> DelegateBenchError | None:
        try:
            try:
                series.expected = series.outputs(self.worker, series.binding.model)
            except UnsupportedOpError:
                series.engine = REAL_ENGINE
                series.expected = series.outputs(self.worker, series.binding.model)
        except WORKER_LOST:
            raise
        except DelegateBenchError as error:
            return error
        is_all_undefined = all(outputs and all(map(is_all_nan, outputs)) for outputs in series.expected)
        if series.kind in ("ordinary", "data") and is_all_undefined:
            return InputError(
                "its outputs are all NaN, which proves nothing. Give --input, --range or --data."
            )
        self.series.append(series)
        return None

    def never_varied(self, key: str | None) -> bool:
        """Whether the original answered every ordinary input alike, so that equal outputs show little."""
        own = (
            each
            for each in self.series
            if each.binding.entry.key == key and each.kind in ("ordinary", "data")
        )
        return ignores_input([outputs for series in own for outputs in series.expected])


def _without_spread_nan(actual: Array, expected: Array) -> Array:
    is_spoilt = (
        expected.dtype.kind == "f" and actual.shape == expected.shape and not np.isfinite(expected).all()
    )
    return np.where(np.isnan(actual), expected, actual) if is_spoilt else actual


def other_sizes(binding: Binding) -> Iterator[dict[int, Shape]]:
    """Twice the batch; then half of each axis of space or time."""
    shapes = {n: shape for n, shape in enumerate(binding.input_shapes) if len(shape) > 1}

    def halved(shape: Shape) -> Shape:
        has_channels_last = len(shape) > 2 and not (len(shape) == 4 and shape[1] < shape[3] == shape[2])
        inner = range(1, len(shape) - has_channels_last)
        return tuple(
            extent // 2 if axis in inner and extent >= _LEAST_EXTENT else extent
            for axis, extent in enumerate(shape)
        )

    for other in (
        {n: (2 * shape[0], *shape[1:]) for n, shape in shapes.items()},
        {n: halved(shape) for n, shape in shapes.items()},
    ):
        if other != shapes:
            yield other


def at_shapes(binding: Binding, shapes: Mapping[int, Shape]) -> Binding:
    """The binding with these input shapes, which are by position."""
    values = binding.config.to_dict()
    names = {binding.entry.input_position(name): name for name in values["inputs"]}
    for position, shape in shapes.items():
        values["inputs"].setdefault(names.get(position, binding.entry.input_names[position]), {})["shape"] = (
            shape
        )
    return replace(binding, config=Config.model_validate(values))


def _generated(binding: Binding, count: int) -> Calls:
    return list(Faded(binding, [0.5 ** (call % 3) for call in range(count)])) or call_inputs(binding)
