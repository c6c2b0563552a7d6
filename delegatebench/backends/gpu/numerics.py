"""Whether LiteRT's GPU accelerator computes in fp16."""

from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import OptionValues
from delegatebench.model import Model


def numerics(model: Model, options: OptionValues) -> Numerics:
    chosen = Numerics()
    chosen.fp16 = options["precision"] != "fp32"
    return chosen
