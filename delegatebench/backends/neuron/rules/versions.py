"""Rules on op versions."""

from delegatebench.backends.checks import dequantizes_fp16_constant
from delegatebench.backends.version_ceilings import declare_ceilings, refusal_among
from delegatebench.model import Op

from ..ops import RULES, VERSION_CEILINGS, WEIGHTED
from .dtypes import DATA_CHECKS, bias_type, quantize_scales, weights_type
from .movement import RANK_LIMITED, rank

declare_ceilings(
    RULES,
    VERSION_CEILINGS,
    unless=[
        dequantizes_fp16_constant,
        refusal_among(DATA_CHECKS),
        refusal_among(dict.fromkeys(RANK_LIMITED, rank)),
        refusal_among(dict.fromkeys(WEIGHTED, weights_type)),
        refusal_among({Op.FULLY_CONNECTED: bias_type, Op.QUANTIZE: quantize_scales}),
    ],
)
