"""FarmHash's 64-bit fingerprint, for many keys of one length at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from delegatebench.model import Array

_K0, _K1, _K2 = map(np.uint64, (0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F))

_Word: TypeAlias = Callable[[int], Array]  # Each key's eight bytes at an offset.
_Pair: TypeAlias = tuple[Array, Array]


def _rotate(values: Array, bits: int) -> Array:
    rotated: Array = (values >> np.uint64(bits)) | (values << np.uint64(64 - bits))
    return rotated


def _fold(values: Array) -> Array:
    folded: Array = values ^ (values >> np.uint64(47))
    return folded


def _mix(first: Array, second: Array, factor: Array | np.uint64) -> Array:
    mixed: Array = _fold((second ^ _fold((first ^ second) * factor)) * factor) * factor
    return mixed


def _absorb(word: _Word, offset: int, first: Array, second: Array) -> _Pair:
    """Thirty-two bytes into two words."""
    start = first + word(offset)
    middle = start + word(offset + 8) + word(offset + 16)
    last = word(offset + 24)
    return middle + last, _rotate(second + start + last, 21) + _rotate(middle, 44) + start


def _medium(word: _Word, length: int, factor: np.uint64) -> Array:
    """From 17 to 64 bytes."""
    a, b = word(0) * (_K1 if length <= 32 else _K2), word(8)
    c, d = word(length - 8) * factor, word(length - 16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _mix(y, a + _rotate(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = word(16) * factor, word(24)
    g, h = (y + word(length - 32)) * factor, (z + word(length - 24)) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _long(word: _Word, length: int) -> Array:
    """Over 64 bytes: whole blocks, then the last 64 bytes with other constants."""
    zero = np.zeros_like(word(0))
    seed = zero + np.uint64(81)
    x, y = seed * _K2 + word(0), seed * _K1 + np.uint64(113)
    z = _fold(y * _K2 + np.uint64(113)) * _K2
    v = w = (zero, zero)
    factor, weight = zero + _K1, np.uint64(1)
    offsets = [*range(0, length - 64, 64), length - 64]
    for position, offset in enumerate(offsets, 1):
        if position == len(offsets):
            factor, weight = factor + (z & np.uint64(0xFF)) * np.uint64(2), np.uint64(9)
            tail = w[0] + np.uint64((length - 1) % 64)
            v, w = (v[0] + tail, v[1]), (tail + v[0] + tail, w[1])
        x = (_rotate(x + y + v[0] + word(offset + 8), 37) * factor) ^ (w[1] * weight)
        y = _rotate(y + v[1] + word(offset + 48), 42) * factor + v[0] * weight + word(offset + 40)
        z = _rotate(z + w[0], 33) * factor
        v = _absorb(word, offset, v[1] * factor, x + w[0])
        w = _absorb(word, offset + 32, z + w[1], y + word(offset + 16))
        x, z = z, x
    return _mix(_mix(v[0], w[0], factor) + _fold(y) * _K0 + z, _mix(v[1], w[1], factor) + x, factor)


def fingerprints(keys: Array) -> Array:
    """One uint64 per key. A key is the last axis: four or more uint8."""
    length = keys.shape[-1]
    factor = np.uint64(int(_K2) + 2 * length)

    def word(offset: int, size: int = 8) -> Array:
        return np.ascontiguousarray(keys[..., offset : offset + size]).view(f"<u{size}")[..., 0].astype("u8")

    if length < 8:
        return _mix(word(0, 4) * np.uint64(8) + np.uint64(length), word(length - 4, 4), factor)
    if length <= 16:
        head, tail = word(0) + _K2, word(length - 8)
        return _mix(_rotate(tail, 37) * factor + head, (_rotate(head, 25) + tail) * factor, factor)
    return _medium(word, length, factor) if length <= 64 else _long(word, length)
