"""Tensors that the plugin cannot describe to the SDK. One of them ends its work on the whole model."""

from delegatebench.backends.checks import all_operands, dtype_outside, each, listed, quantization_text
from delegatebench.backends.rules import Fix, Scope
from delegatebench.backends.substitutes import fix_for_type
from delegatebench.model import DType, Tensor

from ..ops import COMPOSE, RULES

TYPES = (
    *(DType.BOOL, DType.FLOAT16, DType.FLOAT32, DType.FLOAT64),
    *(DType.INT2, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT64),
    *(DType.UINT8, DType.UINT16, DType.UINT32, DType.UINT64),
)


def in_blocks(tensor: Tensor, scope: Scope) -> str | None:
    return f"is quantized in {quantization_text(tensor)}" if tensor.block_quantization else None


wrong_type = RULES.rule(
    "tensor.type",
    requires=f"every tensor is {listed(TYPES)}",
    fix="Keep numbers in float32 or int8, and handle anything else in the app.",
    upstream=f"{COMPOSE}: ConvertDataType",
)(each(all_operands, dtype_outside(TYPES), fix_for_type))

blockwise = RULES.rule(
    "tensor.blockwise",
    requires="no tensor is quantized in blocks",
    fix=Fix(
        "Quantize the weights per channel.",
        pytorch="Quantize the weights with CHANNELWISE granularity in ai-edge-quantizer's recipe.",
    ),
    upstream=f"{COMPOSE}: ConvertTensor",
)(each(all_operands, in_blocks))
