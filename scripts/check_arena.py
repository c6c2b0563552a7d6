"""Checks that each model that TFLite Micro loads does so in our arena, and not in 16 bytes less.

Usage: python -m scripts.check_arena MODEL...
"""

import sys

import delegatebench as db
from delegatebench.errors import ModelError
from tests.support.micro_oracle import loads

AMPLE_BYTES = 2**30


def our_arena(path):
    try:
        estimate = db.partition(db.load_model(path), db.load_config("micro")).estimate
    except ModelError:
        return None
    return estimate and estimate.arena_bytes


def main(paths):
    loaded = faults = 0
    for path in paths:
        arena = our_arena(path)
        is_right = (
            (loads(path, arena) and not loads(path, arena - 16)) if arena else not loads(path, AMPLE_BYTES)
        )
        print(f"{'ok' if is_right else 'WRONG':5} {arena or 'does not load':>13}  {path}", flush=True)
        loaded, faults = loaded + bool(arena), faults + (not is_right)
    print(f"{loaded} of {len(paths)} models load; {faults} wrong")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
