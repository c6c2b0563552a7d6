"""What must be said of a file before anything else: LiteRT refuses it, or it is compiled already."""

from collections.abc import Iterator

from delegatebench import codes
from delegatebench.model import Model, Tensor
from delegatebench.model.compiled import compiled_for
from delegatebench.model.names import readable
from delegatebench.notices import Notice

REPAIR = "Convert the model again with a current converter."


def file_notices(model: Model) -> Iterator[Notice]:
    if accelerator := compiled_for(model):
        yield Notice(
            codes.ALREADY_COMPILED,
            f"This file is already compiled for {accelerator}, and runs only there. Its layers are hidden in "
            "that code, so there is no share of MACs and no advice. For another delegate, use the model as "
            "it was before compiling.",
        )
    if faults := [fault for graph in model.subgraphs for fault in map(load_fault, graph.tensors) if fault]:
        others = f" (and {len(faults) - 1} more like it)" if len(faults) > 1 else ""
        yield Notice(codes.WILL_NOT_LOAD, f"LiteRT refuses to load this file: {faults[0]}{others}. {REPAIR}")


def load_fault(tensor: Tensor) -> str | None:
    """The checks of InterpreterBuilder::ParseQuantization, which hold for unused tensors too."""
    quantization = tensor.quantization
    if quantization is None or tensor.block_quantization:
        return None
    subject = f'tensor {tensor.index} ("{readable(tensor.name)}", {tensor.type_text})'
    scales, axis = len(quantization.scales), quantization.axis
    stored = tensor.stored and tensor.stored.Quantization()
    if stored and stored.ScaleLength() != stored.ZeroPointLength():
        counts = f"{stored.ScaleLength()} and {stored.ZeroPointLength()}"
        return (
            f"{subject} needs as many zero points as scales, and its scales and zero points number {counts}"
        )
    if axis < 0 or 0 < tensor.rank <= axis:
        allowed = f"from 0 to {tensor.rank - 1}" if tensor.rank > 1 else "0"
        return f"{subject} is quantized along axis {axis}, and its quantized_dimension must be {allowed}"
    if tensor.rank and scales not in (1, tensor.shape[axis]):
        return f"{subject} has {scales} scales along axis {axis}, and must have 1 or {tensor.shape[axis]}"
    return None
