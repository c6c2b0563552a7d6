"""How often `accuracy` ranks a damaged layer first, and names the right cause.

    python -m scripts.bench_blame [TRIALS]

Each trial quantizes a CNN or a transformer block, damages one layer's range or weights at random, strips
every name, and runs on real XNNPACK with samples that calibration did not see. Exits 1 below 95%.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import delegatebench as db
from delegatebench.evaluate.quantization import accuracy_on_samples
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import open_data
from tests.support.damage import damaged
from tests.support.faults import InProcessTarget
from tests.support.networks import cnn, sequences, shapes, transformer
from tests.support.quantizing import calibrate

LEAST_SHARE = 0.95


def trials(name, reference, samples, count, directory):
    ranges, first, explained = calibrate(reference, samples[32:]), 0, 0
    np.save(path := directory / f"{name}.npy", samples[:32])
    for seed in range(count):
        model, node, cause = damaged(reference, ranges, np.random.default_rng([seed, 1]))
        with open_data(str(path)) as dataset:
            report = accuracy_on_samples(
                Subject.of(InProcessTarget(), model, db.load_config("xnnpack")),
                reference,
                dataset,
                None,
                True,
            )
        first += report.layers[0].node == node
        explained += (report.layers[0].node, report.layers[0].cause) == (node, cause)
    print(f"{name}: ranked first in {first} of {count}, and with the right cause in {explained}")
    return first / count


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as directory:
        networks = [("cnn", cnn(), shapes(96)[0]), ("transformer", transformer(), sequences(96))]
        sys.exit(min(trials(*network, count, Path(directory)) for network in networks) < LEAST_SHARE)
