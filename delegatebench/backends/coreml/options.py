"""Core ML's options, and the limit of its prediction."""

from collections.abc import Iterator
from typing import Literal

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.fp16.storage import has_float32
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model
from delegatebench.notices import Notice

OPTIONS = (
    Option(
        "enabled_devices",
        Literal["with_neural_engine", "all"],
        "with_neural_engine",
        "TfLiteCoreMlDelegateOptions.enabled_devices",
        "Where the delegate can be created. By default the app gets null on a device without a Neural "
        "Engine, and in a simulator.",
        changes=(Effect.START_UP,),
        prefixes=("TfLiteCoreMlDelegateDevices", "DEVICES_"),
    ),
    Option(
        "coreml_version",
        int,
        3,
        "TfLiteCoreMlDelegateOptions.coreml_version",
        "The Core ML format that is built. Only 2 takes RESHAPE, and only 3 takes a batch.",
        changes=(Effect.SUPPORT,),
        acts_on=(Where.PREDICTION,),
        minimum=2,
        maximum=3,
    ),
)

_COMPUTE_UNITS = codes.declare(
    f"{name_of(__name__)}.compute_units", "Core ML chooses the processor for each layer, on the device."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if has_float32(model):
        yield Notice(
            _COMPUTE_UNITS,
            "Core ML chooses the Neural Engine, the GPU or the CPU for each node that it is given.",
        )
