"""A Llama-shaped language model of any size, with the signatures that litert-torch exports."""

from dataclasses import dataclass, field, replace

import numpy as np
from flatbuffers import flexbuffers

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.graph import Model, Signature, Source
from delegatebench.model.writer import rebuilt, save_model

EPSILON = 1e-6


@dataclass(frozen=True)
class Llama:
    layers: int = 2
    width: int = 32
    heads: int = 2
    kv_heads: int = 1
    hidden: int = 64
    vocabulary: int = 96
    context: int = 48
    prefills: tuple[int, ...] = (8,)
    weights: str = "float"  # Or "int8", for dynamic range; or "dequantized", for int8 behind a DEQUANTIZE.
    composite_norms: bool = False
    takes_embeddings: bool = False
    bool_mask: bool = False
    reads_old_cache: bool = False  # Which forbids updating it in place.
    ring: int | None = None  # The length of layer 0's cache, which then slides and takes a local mask.
    suffix: str = ""  # Of each signature's key.
    seed: int = 0
    stored: dict = field(default_factory=dict, init=False, compare=False, repr=False)

    def model(self):
        return rebuilt(self._unwritten())

    def save(self, path):
        """It never holds a second copy of the weights."""
        save_model(self._unwritten(), path)
        return path

    def embedder(self):
        graph = _Graph(self, 1, [])
        token = graph.input([1, 1], DType.INT32, name="token_ids")
        return graph.model(graph.embedded(token))

    def _unwritten(self):
        lengths = {f"prefill_{length}": length for length in self.prefills} | {"decode": 1}
        subgraphs, signatures = [None] * len(lengths), []
        for index, (key, length) in enumerate(lengths.items()):
            graph = _Graph(self, length, subgraphs)
            outputs = graph.transformer(with_logits=key == "decode")
            subgraphs[index] = replace(graph.subgraph(*outputs.values(), index=index), name=key)
            inputs = {tensor.name: tensor.index for tensor in graph.inputs}
            signatures.append(
                Signature(key + self.suffix, index, inputs, {name: t.index for name, t in outputs.items()})
            )
        return Model(tuple(subgraphs), Source("llama.tflite", memoryview(b"")), tuple(signatures))


class _Graph(GraphBuilder):
    def __init__(self, llama, length, subgraphs):
        super().__init__()
        self.llama, self.length, self.subgraphs = llama, length, subgraphs
        self.depth = llama.width // llama.heads

    def transformer(self, with_logits):
        llama, length, outputs = self.llama, self.length, {}
        if llama.takes_embeddings:
            x = self.input([1, length, llama.width], name="embeddings")
        else:
            x = self.embedded(self.input([1, length], DType.INT32, name="tokens"))
        self.place(self.input([length], DType.INT32, name="input_pos"))
        for layer in range(llama.layers):
            is_needed = with_logits or layer + 1 < llama.layers
            normed = self.norm(x)
            keys, values = self.caches(normed, layer, outputs)
            if is_needed:
                x = self.op(Op.ADD, [x, self.attention(normed, keys, values, layer)])
                x = self.op(Op.ADD, [x, self.feed_forward(self.norm(x), layer)])
        if with_logits:
            outputs["logits"] = self.dense(self.norm(x), llama.vocabulary, "head")
        return outputs

    def matrix(self, name, rows, columns):
        """The same numbers, whatever their type. Every signature shares them."""
        llama, scale = self.llama, 1 / (74 * columns**0.5)
        if name not in llama.stored:
            rng = np.random.default_rng([llama.seed, *name.encode()])
            steps = rng.integers(-127, 127, rows * columns, np.int8, endpoint=True)
            values = steps * np.float32(scale) if llama.weights == "float" else steps
            llama.stored[name] = values.view(np.uint8).data
        if llama.weights == "float":
            return self.tensor([rows, columns], name=name, data=llama.stored[name])
        scales = Quantization.of(np.full(rows, scale))
        return self.tensor([rows, columns], DType.INT8, scales, name=name, data=llama.stored[name])

    def dense(self, x, units, name):
        weights = self.matrix(name, units, x.shape[-1])
        if self.llama.weights == "dequantized":
            weights = self.op(Op.DEQUANTIZE, [weights], dtype=DType.FLOAT32)
        shape = [*x.shape[:-1], units]
        options = {"keep_num_dims": True, "asymmetric_quantize_inputs": True}
        return self.op(Op.FULLY_CONNECTED, [x, weights, None], shape, name=f"{name}/product", **options)

    def reshape(self, x, *shape):
        return self.op(Op.RESHAPE, [x, self.constant(np.array(shape, np.int32))], shape)

    def transpose(self, x, *order):
        return self.op(Op.TRANSPOSE, [x, self.constant(order)], [x.shape[axis] for axis in order])

    def embedded(self, tokens):
        llama = self.llama
        table = self.matrix("embedding", llama.vocabulary, llama.width)
        ids = self.reshape(tokens, self.length)
        rows = self.op(Op.EMBEDDING_LOOKUP, [ids, table], [self.length, llama.width], DType.FLOAT32)
        return self.reshape(rows, 1, self.length, llama.width)

    def place(self, positions):
        """The rotary angles, the mask and the place in the cache, which all layers share."""
        llama, length, half = self.llama, self.length, self.depth // 2
        column = self.op(Op.CAST, [self.reshape(positions, 1, 1, length, 1)], dtype=DType.FLOAT32)
        rates = np.tile(10_000 ** (-np.arange(half) / half), 2).astype(np.float32)
        angles = self.op(Op.MUL, [column, self.constant(rates)], [1, 1, length, self.depth])
        self.cos, self.sin = self.op(Op.COS, [angles]), self.op(Op.SIN, [angles])
        self.mask = self.grouped_mask("mask", llama.context)
        self.start = self.op(Op.SLICE, [positions, self.constant([0]), self.constant([1])], [1])
        if llama.ring:
            self.local_mask = self.grouped_mask("local_mask", llama.ring + (length if length > 1 else 0))
            self.slot = self.op(Op.FLOOR_MOD, [self.start, self.constant([llama.ring])])

    def grouped_mask(self, name, columns):
        llama, length = self.llama, self.length
        shape, group = [1, 1, length, columns], llama.heads // llama.kv_heads
        mask = self.input(shape, DType.BOOL if llama.bool_mask else DType.FLOAT32, name=name)
        if llama.bool_mask:
            mask = self.op(
                Op.SELECT_V2, [mask, self.constant(0.0), self.constant(-1e4)], shape, DType.FLOAT32
            )
        return self.op(Op.CONCATENATION, [mask] * group, [1, 1, group * length, columns], axis=2)

    def norm(self, x):
        gain = self.constant(np.full(x.shape[-1], 1.25, np.float32))
        if not self.llama.composite_norms:
            return _rms_norm(self, x, gain)
        inner = GraphBuilder("rms_norm")
        result = _rms_norm(inner, inner.input(x.shape), inner.input(gain.shape))
        self.subgraphs.append(inner.subgraph(result, index=len(self.subgraphs)))
        output = self.tensor(x.shape)
        self.node(
            Op.STABLEHLO_COMPOSITE,
            [x, gain],
            [output],
            name="odml.rms_norm",
            decomposition_subgraph_index=len(self.subgraphs) - 1,
            composite_attributes=bytes(flexbuffers.Dumps({"epsilon": EPSILON})),
        )
        return output

    def headed(self, x, heads, name):
        split = self.reshape(self.dense(x, heads * self.depth, name), 1, self.length, heads, self.depth)
        return self.transpose(split, 0, 2, 1, 3)

    def rotated(self, x):
        shape = [*x.shape[:3], self.depth // 2]
        first, second = (
            self.op(Op.SLICE, [x, self.constant([0, 0, 0, start]), self.constant(shape)], shape)
            for start in (0, shape[-1])
        )
        turned = self.op(Op.CONCATENATION, [self.op(Op.NEG, [second]), first], x.shape, axis=3)
        return self.op(Op.ADD, [self.op(Op.MUL, [x, self.cos]), self.op(Op.MUL, [turned, self.sin])])

    def caches(self, x, layer, outputs):
        llama, zero, slides = self.llama, self.constant([0]), self.llama.ring and layer == 0
        size, start = (llama.ring, self.slot) if slides else (llama.context, self.start)
        updates = {
            "k": self.rotated(self.headed(x, llama.kv_heads, f"{layer}/key")),
            "v": self.transpose(self.headed(x, llama.kv_heads, f"{layer}/value"), 0, 1, 3, 2),
        }
        for (kind, update), axis in zip(updates.items(), (2, 3), strict=True):
            name = f"kv_cache_{kind}_{layer}"
            old = self.input([size if n == axis else e for n, e in enumerate(update.shape)], name=name)
            corner = self.op(Op.CONCATENATION, [start if n == axis else zero for n in range(4)], [4])
            outputs[name] = self.op(Op.DYNAMIC_UPDATE_SLICE, [old, update, corner])
            if slides and self.length > 1:
                shape = [size + e if n == axis else e for n, e in enumerate(update.shape)]
                yield self.op(Op.CONCATENATION, [old, update], shape, axis=axis)
            else:
                yield self.op(Op.ADD, [outputs[name], old]) if llama.reads_old_cache else outputs[name]

    def attention(self, x, keys, values, layer):
        llama, length = self.llama, self.length
        queries = self.rotated(self.headed(x, llama.heads, f"{layer}/query"))
        rows = (1, llama.kv_heads, llama.heads // llama.kv_heads * length)
        grouped = self.reshape(self.op(Op.MUL, [queries, self.constant(self.depth**-0.5)]), *rows, self.depth)
        mask = self.local_mask if llama.ring and layer == 0 else self.mask
        scores = self.op(Op.BATCH_MATMUL, [grouped, keys], [*rows, keys.shape[2]], adj_y=True)
        shares = self.op(Op.SOFTMAX, [self.op(Op.ADD, [scores, mask])], beta=1.0)
        mixed = self.op(Op.BATCH_MATMUL, [shares, values], grouped.shape, adj_y=True)
        joined = self.transpose(self.reshape(mixed, *queries.shape), 0, 2, 1, 3)
        return self.dense(self.reshape(joined, 1, length, llama.width), llama.width, f"{layer}/out")

    def feed_forward(self, x, layer):
        gate = self.dense(x, self.llama.hidden, f"{layer}/gate")
        active = self.op(Op.MUL, [gate, self.op(Op.LOGISTIC, [gate])])
        gated = self.op(Op.MUL, [active, self.dense(x, self.llama.hidden, f"{layer}/up")])
        return self.dense(gated, self.llama.width, f"{layer}/down")


def _rms_norm(graph, x, gain):
    squares = graph.op(Op.MUL, [x, x])
    mean = graph.op(Op.MEAN, [squares, graph.constant([2])], [*x.shape[:2], 1], keep_dims=True)
    scale = graph.op(Op.RSQRT, [graph.op(Op.ADD, [mean, graph.constant(EPSILON)])])
    return graph.op(Op.MUL, [graph.op(Op.MUL, [x, scale]), gain])


def logits_by_hand(interpreter, tokens, prompt, steps):
    """With the Interpreter's public calls alone, and the first prefill signature."""
    key = next(key for key in interpreter.get_signature_list() if key.startswith("prefill"))
    prefill, decode = interpreter.get_signature_runner(key), interpreter.get_signature_runner("decode")
    cache = {
        name: np.zeros(details["shape"], details["dtype"])
        for name, details in decode.get_input_details().items()
        if name.startswith("kv_cache")
    }

    def call(runner, start, end):
        details = runner.get_input_details()
        inputs = {
            name: np.zeros(each["shape"], each["dtype"])
            for name, each in details.items()
            if name not in cache
        }
        inputs["tokens"][0, : end - start] = tokens[start:end]
        inputs["input_pos"][: end - start] = range(start, end)
        if "param_tensor" in inputs:
            inputs["param_tensor"].flat[:3] = start, end, end
        is_bool = inputs["mask"].dtype == bool
        inputs["mask"][...] = False if is_bool else -45824
        for row, position in enumerate(range(start, end)):
            inputs["mask"][0, 0, row, : position + 1] = True if is_bool else 0
        outputs = runner(**inputs, **cache)
        cache.update((name, outputs[name]) for name in cache)
        return outputs.get("logits")

    length = prefill.get_input_details()["input_pos"]["shape"][0]
    for start in range(0, prompt, length):
        call(prefill, max(0, start - 1), min(start + length, prompt) - 1)
    return np.stack(
        [call(decode, position, position + 1) for position in range(prompt - 1, prompt - 1 + steps)]
    )
