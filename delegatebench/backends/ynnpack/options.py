"""The fields of TfLiteYNNPackDelegateOptions."""

from collections.abc import Iterator

from delegatebench import codes
from delegatebench.backends.options import Effect, Option, OptionValues
from delegatebench.model import Model
from delegatebench.notices import Notice


def _switch(name: str, doc: str, *changes: Effect) -> Option:
    return Option(name, bool, False, f"TfLiteYNNPackDelegateOptions.{name}", doc, changes)


OPTIONS = (
    _switch(
        "static_shape",
        "Compile for fixed input shapes, which may run faster and makes each resize a rebuild.",
        Effect.START_UP,
        Effect.SUPPORT,
    ),
    _switch("fast_math", "Allow faster, less exact approximations.", Effect.NUMERICS),
    _switch(
        "consistent_arithmetic",
        "Give the same results on every CPU that one build of YNNPACK runs on.",
        Effect.NUMERICS,
    ),
    _switch("no_excess_precision", "Never compute in a wider type than a tensor declares.", Effect.NUMERICS),
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if options["static_shape"]:
        yield Notice(
            codes.STATIC_SHAPE_ORDER,
            "This prediction is for a delegate applied before tensors are allocated, as LiteRT applies it. "
            "Applied afterwards, static_shape also makes values folded from SHAPE count as constant.",
        )
