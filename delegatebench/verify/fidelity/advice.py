"""What to change, in the words of the quantizer that made the file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.model import DType, Model, Node, Op, Subgraph
from delegatebench.results.accuracy import Quantizer


@dataclass(frozen=True)
class Words:
    """`{op}`, `{name}` and `{regex}` stand for the node."""

    calibration: str
    keep_float: str
    more_bits: str
    per_channel: str
    eight_bit_weights: str
    weight_only: str


_WORDS: dict[Quantizer | None, Words] = {
    "ai-edge-quantizer": Words(
        calibration="the data that you pass to Quantizer.calibrate()",
        keep_float='update_quantization_recipe({regex}, "{op}", algorithm_key="no_quantize")',
        more_bits='add_static_config({regex}, "{op}", activation_num_bits=16, weight_num_bits=8)',
        per_channel="granularity CHANNELWISE",
        eight_bit_weights='num_bits=8 for the regex {regex}, or algorithm_key="OCTAV"',
        weight_only='add_weight_only_config({regex}, "{op}", num_bits=8)',
    ),
    "litert-torch": Words(
        calibration="the samples that you run through the model after prepare_pt2e()",
        keep_float="leave its module out of the PT2EQuantizer's config",
        more_bits="export in float, and apply ai-edge-quantizer's static_wi8_ai16 recipe",
        per_channel="get_symmetric_quantization_config(is_per_channel=True)",
        eight_bit_weights="an int8 recipe in quant_config",
        weight_only="a weight-only recipe in quant_config",
    ),
    "tensorflow": Words(
        calibration="converter.representative_dataset",
        keep_float='QuantizationDebugOptions(denylisted_nodes=["{name}"])',
        more_bits="OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 in supported_ops",
        per_channel="convert again with a current TFLiteConverter, whose default that is",
        eight_bit_weights="tf.lite.Optimize.DEFAULT alone",
        weight_only="target_spec.supported_types = [tf.float16]",
    ),
    None: Words(
        calibration="the calibration data",
        keep_float="exclude it from quantization",
        more_bits="a 16x8 scheme",
        per_channel="the quantizer's per-channel setting",
        eight_bit_weights="the quantizer's setting for this layer",
        weight_only="weight-only quantization",
    ),
}


def quantizer_of(model: Model, reference: Model) -> Quantizer | None:
    """ai-edge-quantizer leaves no mark. It edits the float file, so every tensor keeps its place and name."""
    if not any(
        tensor.quantization or tensor.block_quantization
        for graph in model.subgraphs
        for tensor in graph.tensors
    ):
        return None
    kept = len(model.subgraphs) == len(reference.subgraphs) and all(
        [tensor.name for tensor in ours.tensors[: len(theirs.tensors)]] == [t.name for t in theirs.tensors]
        for ours, theirs in zip(model.subgraphs, reference.subgraphs, strict=True)
    )
    marks = [side.metadata.get("CONVERSION_METADATA") for side in (model, reference)]
    if kept and marks[0] == marks[1] and model.description == reference.description != "":
        return "ai-edge-quantizer"
    if model.is_from_pytorch:
        return "litert-torch"
    return "tensorflow" if model.description.startswith(("MLIR Converted", "TOCO Converted")) else None


class Adviser:
    def __init__(self, quantizer: Quantizer | None, graph: Subgraph) -> None:
        self._words, self._graph = _WORDS[quantizer], graph

    def recalibrate(self) -> str:
        return f"Calibrate again. Prepare {self._words.calibration} exactly as the model's real inputs are."

    def widen(self) -> str:
        return f"Add samples like these to {self._words.calibration}."

    def narrow(self) -> str:
        return f"Look for outliers, or samples at another scale, in {self._words.calibration}."

    def finer(self, node: Node) -> str:
        if node.op is Op.QUANTIZE or node.output.dtype is DType.INT16:
            return self.keep_float(node)
        return f"Give it 16-bit activations: {self._for(self._words.more_bits, node)}."

    def keep_float(self, node: Node) -> str:
        if node.op is Op.QUANTIZE and (readers := self._graph.consumers(node.output)):
            return f"Keep node {readers[0].index} in float: {self._for(self._words.keep_float, readers[0])}."
        return f"Keep it in float: {self._for(self._words.keep_float, node)}."

    def float_inputs(self, node: Node) -> str:
        return f"Keep its inputs in float: {self._for(self._words.weight_only, node)}."

    def per_channel(self) -> str:
        return f"Give each channel its own scale: {self._words.per_channel}."

    def eight_bit_weights(self, node: Node) -> str:
        return f"Give its weights 8 bits: {self._for(self._words.eight_bit_weights, node)}."

    def _for(self, template: str, node: Node) -> str:
        regex = _regex(node.name, [other.name for other in self._graph.nodes if other is not node])
        return template.format(op=node.op_name, name=node.name, regex=regex)


def _regex(name: str, others: Sequence[str]) -> str:
    """The shortest end of the name that picks this node alone. The quantizer puts ";" after a name."""
    starts = [0, *(match.end() for match in re.finditer("/", name))]
    for start in reversed(starts):
        if name[start:] and not any(f"{name[start:]};" in f"{other};" for other in others):
            return f"r{re.escape(name[start:]) + ';'!r}".replace("\\\\", "\\")
    return f"r{'^' + re.escape(name) + ';'!r}".replace("\\\\", "\\")
