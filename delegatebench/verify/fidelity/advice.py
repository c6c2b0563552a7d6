"""What to change, in the words of the quantizer that made the file.

scripts/check_advice.py runs every command for ai-edge-quantizer against it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.analysis.schemes import Scheme, layer_scheme
from delegatebench.model import Model, Node, Op, Subgraph, Tensor
from delegatebench.results.accuracy import Quantizer
from delegatebench.verify.fidelity.ranges import holders, to_softmax
from delegatebench.verify.fidelity.scopes import Scopes

# The ops whose weights ai-edge-quantizer quantizes, by its names for them.
WEIGHTED_OPS = {
    **{op: op.name for op in (Op.FULLY_CONNECTED, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.BATCH_MATMUL)},
    Op.EMBEDDING_LOOKUP: "EMBEDDING_LOOKUP",
    Op.TRANSPOSE_CONV: "CONV_2D_TRANSPOSE",
}
_RECIPES = {
    "dynamic-range": "dynamic_wi8_afp32",
    "weight-only": "weight_only_wi8_afp32",
    "int8": "static_wi8_ai8",
    "int16": "static_wi8_ai16",
}
_CALIBRATION_DATA: dict[Quantizer | None, str] = {
    "ai-edge-quantizer": "the data that you pass to Quantizer.calibrate()",
    "litert-torch": "the samples that you run through the model after prepare_pt2e()",
    "tensorflow": "converter.representative_dataset",
    None: "the calibration data",
}
_NODES_A_LINE = 8
_ON_QT = "On your Quantizer, after its recipe is loaded and before it calibrates:"
# A PT2EQuantizer refuses None as a module's config, so it cannot leave one layer out.
_NOT_PT2E = "PT2E cannot do that for one layer. Quantize the float file with ai-edge-quantizer, and add:"
_DYNAMIC = Scheme(kind="dynamic-range", activations="float32", weights="int8")
_WEIGHT_ONLY = Scheme(kind="weight-only", activations="float32", weights="int8")


@dataclass(frozen=True)
class Remedy:
    words: str
    commands: tuple[str, ...] = ()  # Python statements. `qt` is the user's Quantizer.

    def after(self, words: str) -> "Remedy":
        return Remedy(f"{words} {self.words}", self.commands)

    def __str__(self) -> str:
        return f"{self.words} {'; '.join(self.commands)}".rstrip()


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
    """Its nodes and tensors are the reference's, since that is what a quantizer is given."""

    def __init__(self, quantizer: Quantizer | None, reference: Model, graph: Subgraph) -> None:
        self.quantizer, self._graph, self._scopes = quantizer, graph, Scopes(reference.subgraphs)
        self._data = _CALIBRATION_DATA[quantizer]

    def recalibrate(self) -> Remedy:
        return Remedy(
            f"Calibrate again. Prepare {self._data} exactly as the model's real inputs are. "
            "If they were, it is these samples that are scaled wrongly."
        )

    def widen(self) -> Remedy:
        words = f"If {self._data} lacks samples like these, add some."
        if self.quantizer == "ai-edge-quantizer":
            words += " It averages its samples' ranges, so it clips even some of those."
        return Remedy(words)

    def narrow(self) -> Remedy:
        return Remedy(f"Look for outliers, or samples at another scale, in {self._data}.")

    def float_tensor(self, tensor: Tensor, scheme: Scheme, makers: Sequence[Node] = ()) -> Remedy:
        """More bits for one node would not do: its readers would round the tensor again."""
        nodes = list(dict.fromkeys([*makers, *holders(self._graph, tensor)]))
        ends = ["INPUT"] if tensor in self._graph.inputs else []
        ends += ["OUTPUT"] if any(t in self._graph.outputs for node in nodes for t in node.outputs) else []
        words = "Keep that tensor in float, in the nodes that write and read it."
        if ends:
            words += f" The model's {' and '.join(ends).lower()} may become float."
        return self._in_float(words, nodes, scheme, ends, keeps_weights=True)

    def float_mask(self, tensor: Tensor, scheme: Scheme) -> Remedy:
        """From wherever it is first a mask, since a range that holds one cannot hold the scores."""
        producer = self._graph.producer(tensor)
        nodes = [*([producer] if producer else []), *to_softmax(self._graph, tensor)]
        ends = ["INPUT"] if tensor in self._graph.inputs else []
        return self._in_float("Keep the mask in float, up to each softmax.", nodes, scheme, ends)

    def float_node(self, node: Node, scheme: Scheme) -> Remedy:
        return self._in_float("Keep it in float.", [node], scheme)

    def float_inputs(self, node: Node) -> Remedy:
        words = "Keep its inputs in float, and quantize only its weights."
        if self.quantizer == "tensorflow":
            return Remedy(
                "The converter cannot do that for one layer. Store the weights as float16 instead:",
                ("converter.target_spec.supported_types = [tf.float16]",),
            )
        return self._for_qt(words, self._weights(node, _WEIGHT_ONLY))

    def per_channel(self, node: Node, scheme: Scheme) -> Remedy:
        words = "Quantize the weights per channel, each with its own scale."
        if self.quantizer == "tensorflow":
            return Remedy(
                f"{words} A current TFLiteConverter does, unless this is turned on:",
                ("converter._experimental_disable_per_channel = False",),
            )
        if self.quantizer == "litert-torch":
            return _pt2e(words, is_dynamic=scheme.kind != "full-integer")
        return self._for_qt(words, self._weights(node, scheme))

    def eight_bit_weights(self, node: Node, scheme: Scheme) -> Remedy:
        words = "Give its weights 8 bits."
        return self._for_qt(words, self._weights(node, scheme))

    def dynamic_range(self) -> Remedy:
        words = (
            "Use dynamic-range quantization, unless your hardware needs integer activations. Its layers "
            "still multiply in int8, but the tensors between them stay in float, and it needs no calibration."
        )
        if self.quantizer == "litert-torch":
            return _pt2e(words, is_dynamic=True)
        if self.quantizer == "tensorflow":
            return Remedy(
                words,
                (
                    "converter.representative_dataset = None",
                    "converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]",
                    "converter.inference_input_type = converter.inference_output_type = tf.float32",
                ),
            )
        return self._recipe(words, _DYNAMIC)

    def eight_bit_recipe(self, scheme: Scheme) -> Remedy:
        return self._recipe("Use 8-bit weights throughout, if the larger file is acceptable.", scheme)

    def _recipe(self, words: str, scheme: Scheme) -> Remedy:
        if self.quantizer != "ai-edge-quantizer":
            return Remedy(words)
        name = _RECIPES.get(scheme.kind) or _RECIPES.get(scheme.activations, _RECIPES["int8"])
        return Remedy(f"{words} On your Quantizer:", (f"qt.load_quantization_recipe(recipe.{name}())",))

    def _in_float(
        self,
        words: str,
        nodes: Sequence[Node],
        scheme: Scheme,
        ends: Sequence[str] = (),
        *,
        keeps_weights: bool = False,
    ) -> Remedy:
        if self.quantizer == "tensorflow":
            # The debugger needs calibration, and writes only int8 activations.
            return _denylist(words, nodes) if scheme.activations == "int8" else Remedy(words)
        layers = [n for n in nodes if keeps_weights and n.op in WEIGHTED_OPS and layer_scheme(self._graph, n)]
        commands = [command for node in layers for command in self._weights(node, _DYNAMIC)]
        others = [node for node in nodes if node not in layers]
        lines = (others[at : at + _NODES_A_LINE] for at in range(0, len(others), _NODES_A_LINE))
        targets = [*((self._scopes.literal(line), "*") for line in lines), *(('".*"', end) for end in ends)]
        commands += (
            f'qt.update_quantization_recipe({regex}, "{op}", algorithm_key="no_quantize")'
            for regex, op in targets
        )
        return self._for_qt(words, commands)

    def _weights(self, node: Node, scheme: Scheme) -> list[str]:
        """Each of these is per channel by default."""
        if node.op not in WEIGHTED_OPS:
            return []
        target = f'{self._scopes.literal([node])}, "{WEIGHTED_OPS[node.op]}"'
        if scheme.kind == "weight-only":
            return [f"qt.add_weight_only_config({target}, num_bits=8)"]
        if scheme.kind == "dynamic-range" or node.op is Op.EMBEDDING_LOOKUP:
            return [f"qt.add_dynamic_config({target}, num_bits=8)"]
        bits = 16 if scheme.activations == "int16" else 8
        return [f"qt.add_static_config({target}, activation_num_bits={bits}, weight_num_bits=8)"]

    def _for_qt(self, words: str, commands: Sequence[str]) -> Remedy:
        how = {"ai-edge-quantizer": _ON_QT, "litert-torch": _NOT_PT2E}.get(self.quantizer or "")
        return Remedy(f"{words} {how}", tuple(commands)) if how and commands else Remedy(words)


def _pt2e(words: str, *, is_dynamic: bool) -> Remedy:
    config = f"get_symmetric_quantization_config(is_per_channel=True, is_dynamic={is_dynamic})"
    return Remedy(f"{words} With PT2E:", (f"quantizer = PT2EQuantizer().set_global({config})",))


def _denylist(words: str, nodes: Sequence[Node]) -> Remedy:
    names = json.dumps([node.name for node in nodes])
    debugger = "tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)"
    return Remedy(
        f"{words} In place of converter.convert():",
        (
            f"options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes={names})",
            f"model = {debugger}.get_nondebug_quantized_model()",
        ),
    )
