"""Where the device has the last word, and the traps in Neuron's option values."""

from collections.abc import Iterator

from delegatebench.backends.checks import listed
from delegatebench.backends.neuron.dtypes import CAST_SOURCES
from delegatebench.backends.neuron.ops import RUNTIME_VERSION
from delegatebench.backends.neuron.options import NO_CHECK, TIME_LIMITS
from delegatebench.backends.options import OptionValues
from delegatebench.model import DType, Model, Node, Op
from delegatebench.model.custom_ops import (
    DETECTION_POSTPROCESS,
)
from delegatebench.notices import Notice

MAX_MILLISECONDS = 2**16 - 1
MIN_MAGIC_NUMBER = 28


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    nodes = [node for subgraph in model.subgraphs for node in subgraph.nodes]
    assumed = f"Neuron's rules assume runtime version {RUNTIME_VERSION}."
    if sensitive := next(filter(_depends_on_version, nodes), None):
        assumed += f" Other versions may refuse {sensitive}."
    yield Notice("neuron.runtime_version", assumed)
    if detector := next((node for node in nodes if node.kind == DETECTION_POSTPROCESS), None):
        yield Notice(
            "neuron.detection_postprocess",
            f"The device decides on {detector}, and refuses it below NeuroPilot magic number "
            f"{MIN_MAGIC_NUMBER}. The prediction assumes that it accepts.",
        )
    yield from _option_notices(options)


def _depends_on_version(node: Node) -> bool:
    source = node.optional_input(0)
    if source is None or not node.outputs:
        return False
    if node.op is Op.CAST:
        return node.output.dtype is DType.FLOAT32 and source.dtype in CAST_SOURCES
    return node.op is Op.QUANTIZE and source.dtype is DType.INT16 and source.zero_point != 0


def _option_notices(options: OptionValues) -> Iterator[Notice]:
    if (mode := options["operation_check_mode"]) != NO_CHECK:
        yield Notice(
            "neuron.device_check",
            f"With {mode}, the device may refuse more nodes: the prediction is an upper bound.",
        )
    if chosen := [name for name in ("compile_options", "accelerator_names") if options[name]]:
        yield Notice(
            "neuron.compile_options",
            f"The prediction ignores {listed(chosen, 'and')}, which can change what the device accepts.",
        )
    for name in TIME_LIMITS:
        if options[name] > MAX_MILLISECONDS:
            yield Notice(
                "neuron.narrowed",
                f"The delegate keeps 16 bits of {name}, so {options[name]} becomes "
                f"{options[name] & MAX_MILLISECONDS}. Use at most {MAX_MILLISECONDS}.",
            )
    if bool(options["cache_dir"]) != bool(options["model_token"]):
        yield Notice(
            "neuron.cache_incomplete", "Nothing is cached unless both cache_dir and model_token are set."
        )
