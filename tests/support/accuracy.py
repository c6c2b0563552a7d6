"""The CNN of `networks`, quantized well and badly, with data to judge it on."""

from functools import cache

import numpy as np

from tests.support.cli import saved
from tests.support.networks import cnn, shapes
from tests.support.quantizing import calibrate, quantized


@cache
def cnn_ranges(seed=1, gain=1):
    return calibrate(cnn(), shapes(24, seed)[0] * gain)


def write_example(directory, count=120):
    """shapes_badcal was calibrated on images of 0..255, where the model takes 0..1."""
    images, labels = shapes(count)
    np.save(directory / "images.npy", images)
    np.savetxt(directory / "labels.txt", labels, "%d")
    saved(cnn(), directory, "shapes_f32.tflite")
    saved(quantized(cnn(), cnn_ranges()), directory, "shapes_int8.tflite")
    saved(quantized(cnn(), cnn_ranges(gain=255)), directory, "shapes_badcal.tflite")
    return directory
