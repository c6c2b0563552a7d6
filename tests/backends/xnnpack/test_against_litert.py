"""Our prediction against the real delegate, on generated nodes."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor

from tests.support.xnnpack_oracle import compare

SEEDS = range(1000)


def test_random_nodes_are_placed_as_the_real_delegate_places_them():
    flags = [random.Random(seed).choice([3, 3, 3, 0, 1, 2, 0xB, 0x803]) for seed in SEEDS]
    # Another process, since a fault in the rules could let through a node that crashes the delegate.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        results = dict(zip(SEEDS, process.map(compare, SEEDS, flags, chunksize=100), strict=True))
    compared = {seed: pair for seed, pair in results.items() if pair}
    assert {seed: pair for seed, pair in compared.items() if pair[0] != pair[1]} == {}
    claimed = sum(bool(observed) for _, observed in compared.values())
    assert min(claimed, len(compared) - claimed) > len(SEEDS) / 5
