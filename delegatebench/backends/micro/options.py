"""TFLite Micro has no options. This is the limit of what it runs."""

from collections.abc import Iterator

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.options import OptionValues
from delegatebench.model import Model
from delegatebench.notices import Notice

_ONE_SIGNATURE = codes.declare(
    f"{name_of(__name__)}.one_signature", "TFLite Micro loads every signature, and runs only subgraph 0."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    if others := [signature.key for signature in model.signatures if signature.subgraph]:
        yield Notice(
            _ONE_SIGNATURE,
            f"TFLite Micro runs only subgraph 0. The arena also holds the rest: {', '.join(others)}.",
        )
