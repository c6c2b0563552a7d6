"""Features for small text models: SKIP_GRAM and LSH_PROJECTION."""

import re
from collections.abc import Iterator

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fingerprint import fingerprints
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_SPARSE, _DENSE = 1, 2  # The schema's LSHProjectionType.


def _words(sentence: bytes) -> list[bytes]:
    """The runtime never splits at the first byte, and loses a word that follows a leading space."""
    words = re.split(rb"(?<=.)\s", sentence, flags=re.DOTALL)
    if len(words) > 1 and sentence[:1].isspace():
        del words[0]
    return [word for word in words if word]


@kernel(Op.SKIP_GRAM, dtypes={DType.STRING})
def skip_gram(node: Node, context: Context) -> Invoke:
    size, reach = node.options.ngram_size, node.options.max_skip_size + 1

    def grams(words: list[bytes], prefix: list[bytes], position: int) -> Iterator[bytes]:
        gram = [*prefix, words[position]]
        if len(gram) < size:
            for following in range(position + 1, min(position + reach + 1, len(words))):
                yield from grams(words, gram, following)
        if len(gram) == size or node.options.include_all_ngrams:
            yield b" ".join(gram)

    def invoke(sentences: Array) -> Array:
        words = _words(sentences.flat[0])
        starts = range(len(words) if len(words) >= size > 0 else 0)
        return np.array([gram for start in starts for gram in grams(words, [], start)], object)

    return invoke


@kernel(Op.LSH_PROJECTION, dtypes=set(DType) - {DType.STRING}, on=1)
def lsh_projection(node: Node, context: Context) -> Invoke:
    if node.options.type not in (_SPARSE, _DENSE):
        raise UnsupportedOpError(f"LSH_PROJECTION of type {node.options.type}")

    def invoke(seeds: Array, features: Array, weights: Array | None = None) -> Array:
        rows = np.ascontiguousarray(features).reshape(len(features), -1).view(np.uint8)
        keys = np.empty((len(rows), *seeds.shape, 4 + rows.shape[1]), np.uint8)
        keys[..., :4] = np.ascontiguousarray(seeds)[..., None].view(np.uint8)
        keys[..., 4:] = rows[:, None, None]
        votes = fingerprints(keys).view(np.int64).astype(np.float64)
        bits: Array = (votes if weights is None else votes * weights[:, None, None]).sum(axis=0) > 0
        if node.options.type == _DENSE:
            return bits.ravel().astype(np.int32)
        hash_count, bit_count = seeds.shape
        signatures: Array = bits @ (1 << np.arange(bit_count)[::-1]) + (np.arange(hash_count) << bit_count)
        return signatures.astype(np.int32)

    return invoke
