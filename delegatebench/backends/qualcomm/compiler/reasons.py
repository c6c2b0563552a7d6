"""From what the plugin and the SDK logged about a node to a verdict with a fix."""

from collections.abc import Sequence

from delegatebench.backends import name_of
from delegatebench.backends.checks import FLOATS
from delegatebench.backends.rules import DOES_NOT_COMPILE, Rule, Scope, Verdict, Violation
from delegatebench.backends.tags import untagged
from delegatebench.model import Node, Op

from ..ops import RULES
from .log import Refusal

_PLUGIN = "litert/vendors/qualcomm/compiler/qnn_compiler_plugin.cc"
_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV, Op.BATCH_MATMUL)
_NOT_MIXED = "Its weights are integers and its activations are not. Quantize both, or neither."

VALID = Rule(
    f"{name_of(__name__)}.sdk",
    "the SDK accepts the node",
    "Change its types or shapes as the SDK says. `fix` asks the SDK about each rewrite that applies.",
    f"{_PLUGIN}: LiteRtCompilerPluginPartition",
)
UNEXPLAINED = Rule(
    f"{name_of(__name__)}.unexplained",
    "the plugin selects the node",
    "Run apply_plugin_main on the file with --qualcomm_log_level=verbose to see why.",
    "none: seen in the tool's output",
)
COMPILES = Rule(
    f"{name_of(__name__)}.{DOES_NOT_COMPILE}",
    "the model compiles",
    "Change what the message names, or find the op at fault with partitioning.exclude_ops.",
    f"{_PLUGIN}: LiteRtCompilerPluginCompile",
    fails_later=True,
)
COMPILER_RULES = (VALID, UNEXPLAINED, COMPILES)


def verdict_on(node: Node, scope: Scope, refusal: Refusal | None, unplaced: Sequence[str]) -> Verdict:
    """For a node that stays on the CPU. The plugin's own refusals are explained by our rules.

    `unplaced` are the plugin's complaints that name no node.
    """
    if refusal and refusal.qnn_op:
        said = untagged("; ".join(refusal.messages), scope.model) or "it gives no reason"
        violation = Violation(
            f"it refuses its {refusal.qnn_op}: {said}", _NOT_MIXED if _is_mixed(node) else None
        )
        return Verdict((VALID.reason(violation),))
    if refusal or node.op is Op.CUSTOM:
        return RULES.lacking(node, scope)
    if (predicted := RULES.judge(node, scope)).refusals:
        return predicted
    hints = f". Of some nodes it says: {'; '.join(unplaced)}" if unplaced else ""
    return Verdict(
        (UNEXPLAINED.reason(Violation(f"no reason was given for this one{hints}")),), undecided=True
    )


def _is_mixed(node: Node) -> bool:
    has_weights = any(tensor.is_constant and tensor.quantization for tensor in node.present_inputs)
    return node.op in _LAYERS and has_weights and node.output.dtype in FLOATS
