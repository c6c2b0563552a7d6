"""Counter-based random numbers (Philox and Threefry; Salmon et al., 2011), and the ops that draw them."""

import math
import secrets

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_WORD = 2**32
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_DEFAULT, _PHILOX, _THREEFRY = range(3)  # The schema's RngAlgorithm.


def _halves(values: Array) -> tuple[Array, Array]:
    """The low and high words of uint64 values."""
    return values.astype(np.uint32), (values >> np.uint64(32)).astype(np.uint32)


def _counters(first: int, count: int) -> tuple[Array, Array]:
    return _halves(np.arange(count, dtype=np.uint64) + np.uint64(first))


def _philox(key: int, stream: int, first: int, blocks: int) -> Array:
    """Four uint32 words per block, from ten rounds."""
    (a, b), (c, d) = _counters(first, blocks), _halves(np.full(blocks, stream, np.uint64))
    for turn in range(10):
        a_low, a_high = _halves(a.astype(np.uint64) * np.uint64(0xD2511F53))
        c_low, c_high = _halves(c.astype(np.uint64) * np.uint64(0xCD9E8D57))
        key_low = np.uint32((key + turn * 0x9E3779B9) % _WORD)
        key_high = np.uint32((key // _WORD + turn * 0xBB67AE85) % _WORD)
        a, b, c, d = c_high ^ b ^ key_low, c_low, a_high ^ d ^ key_high, a_low
    return np.stack([a, b, c, d], axis=1).ravel()


def _threefry(key: int, first: int, blocks: int) -> Array:
    """Two uint32 words per block, from twenty rounds."""
    high, low = divmod(key, _WORD)
    schedule = np.array([low, high, low ^ high ^ 0x1BD11BDA], np.uint32)
    a, b = _counters(first, blocks)
    a, b = a + schedule[0], b + schedule[1]
    for group in range(1, 6):
        for bits in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + np.uint32(group)
    return np.stack([a, b], axis=1).ravel()


class _Stream:
    """A node's generator, which moves on with every call. Two zero seeds ask for a fresh one."""

    def __init__(self, node: Node) -> None:
        # The runtime keeps only a seed's low word, signed.
        seeds = np.array([node.options.seed, node.options.seed2], np.int64).astype(np.int32).tolist()
        self._key, self._stream = (seed % 2**64 if any(seeds) else secrets.randbits(64) for seed in seeds)
        self.position = 0

    def peek(self, words: int) -> Array:
        return _philox(self._key, self._stream, self.position, -(-words // 4))

    def uniform(self, count: int) -> Array:
        """At least `count` float32 values in [0, 1), in whole blocks."""
        words = self.peek(count)
        self.position += len(words) // 4
        values: Array = (words & 0x7FFFFF).astype(np.float32) * np.float32(2**-23)
        return values


def _box_muller(uniform: Array) -> Array:
    radius = np.sqrt(-2 * np.log(np.maximum(uniform[::2], np.float32(1e-7))))
    angle = (2 * math.pi * uniform[1::2].astype(np.float64)).astype(np.float32)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1).ravel()


@kernel(Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, foldable=False)
def random_floats(node: Node, context: Context) -> Invoke:
    if node.output.dtype is not DType.FLOAT32:
        raise UnsupportedOpError(f"{node.op_name} to {node.output.dtype}")
    stream = _Stream(node)

    def invoke(shape: Array) -> Array:
        require_room(shape.tolist(), np.dtype(np.float32))
        count = math.prod(shape.tolist())
        values = stream.uniform(count)
        return (values if node.op is Op.RANDOM_UNIFORM else _box_muller(values))[:count].reshape(shape)

    return invoke


@kernel(Op.MULTINOMIAL, dtypes={DType.FLOAT32}, foldable=False)
def multinomial(node: Node, context: Context) -> Invoke:
    stream = _Stream(node)

    def invoke(logits: Array, sample_count: Array) -> Array:
        rows, count = len(logits), sample_count.item()
        require_room((rows, count), np.dtype(np.float64))
        words = stream.peek(2 * rows * count)[: 2 * rows * count].reshape(rows, count, 2)
        stream.position += rows * -(-count // 4) * 2048  # TensorFlow reserves far more than it draws.
        uniform = ((words[..., 0] & 0xFFFFF) * float(_WORD) + words[..., 1]) * 2.0**-52
        finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
        largest = finite.max(axis=1, keepdims=True, initial=float(np.finfo(np.float32).min))
        samples = np.empty((rows, count), node.output.dtype.numpy)
        for row, totals in enumerate(np.exp(finite - largest).cumsum(axis=1)):
            samples[row] = np.searchsorted(totals, uniform[row] * totals[-1], side="right")
        return samples

    return invoke


@kernel(Op.STABLEHLO_RNG_BIT_GENERATOR, dtypes={DType.UINT64})
def rng_bit_generator(node: Node, context: Context) -> Invoke:
    """The state is a key, a counter and, for Philox, optionally the counter's upper half."""
    algorithm, output = node.options.algorithm, node.outputs[1]
    if algorithm not in (_DEFAULT, _PHILOX, _THREEFRY) or output.dtype.bits not in (32, 64):
        raise UnsupportedOpError(f"{node.op_name} with algorithm {algorithm} to {output.dtype}")
    word_count = output.nbytes // 4
    blocks = -(-word_count // (2 if algorithm == _THREEFRY else 4))

    def invoke(state: Array) -> tuple[Array, Array]:
        key, first, *upper = state.tolist()
        if algorithm == _THREEFRY:
            words = _threefry(key, first, blocks)
        else:
            words = _philox(key, upper[0] if upper else key, first, blocks)
        advanced = np.array([key, (first + blocks) % 2**64, *upper], np.uint64)
        return advanced, words[:word_count].view(output.dtype.numpy).reshape(output.shape)

    return invoke
