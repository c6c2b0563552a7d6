"""The tuned layers in their plainest form: one tap at a time, in float64."""

import numpy as np

from delegatebench.model import Padding


def taps(x, size, options, fill=0):
    """For each tap of the window, its position and the pixels under it."""
    pads, moves = [], []
    for letter, extent, count in zip("hw", x.shape[1:3], size, strict=True):
        stride, gap = options[f"stride_{letter}"], options.get(f"dilation_{letter}_factor", 1)
        width = (count - 1) * gap + 1
        outputs = (extent - (1 if options["padding"] is Padding.SAME else width)) // stride + 1
        total = max(0, (outputs - 1) * stride + width - extent)
        pads.append((total // 2, total - total // 2))
        moves.append([slice(tap * gap, tap * gap + outputs * stride, stride) for tap in range(count)])
    padded = np.pad(x.astype(np.float64), [(0, 0), *pads, (0, 0)], constant_values=fill)
    return [(i, j, padded[:, moves[0][i], moves[1][j]]) for i, j in np.ndindex(*size)]


def conv_2d(x, weights, options):
    groups = x.shape[3] // weights.shape[3]
    parts = [
        sum(pixels @ filters[:, i, j].T for i, j, pixels in taps(channels, weights.shape[1:3], options))
        for channels, filters in zip(np.split(x, groups, 3), np.split(weights, groups), strict=True)
    ]
    return np.concatenate(parts, 3)


def depthwise_conv_2d(x, weights, options):
    x = x.repeat(weights.shape[3] // x.shape[3], 3)
    return sum(pixels * weights[0, i, j] for i, j, pixels in taps(x, weights.shape[1:3], options))


def max_pool(x, size, options):
    return np.max([pixels for _, _, pixels in taps(x, size, options, -np.inf)], axis=0)


def average_pool(x, size, options):
    total, count = (sum(pixels for _, _, pixels in taps(v, size, options)) for v in (x, np.ones_like(x)))
    return total / count
