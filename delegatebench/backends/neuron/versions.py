"""Rules on op versions."""

from delegatebench.backends.neuron.dtypes import DATA_CHECKS, bias_type, quantize_scales, weights_type
from delegatebench.backends.neuron.movement import RANK_LIMITED, rank
from delegatebench.backends.neuron.ops import RULES, VERSION_CEILINGS, WEIGHTED
from delegatebench.backends.operands import dequantizes_fp16_constant
from delegatebench.backends.version_ceilings import declare_ceilings, refusal_among
from delegatebench.model import Op

declare_ceilings(
    RULES,
    "neuron.version",
    VERSION_CEILINGS,
    unless=[
        lambda node, scope: dequantizes_fp16_constant(node),
        refusal_among(DATA_CHECKS),
        refusal_among(dict.fromkeys(RANK_LIMITED, rank)),
        refusal_among(dict.fromkeys(WEIGHTED, weights_type)),
        refusal_among({Op.FULLY_CONNECTED: bias_type, Op.QUANTIZE: quantize_scales}),
    ],
)
