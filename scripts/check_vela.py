"""Holds the ethos-u backend against Vela run by hand: python -m scripts.check_vela MODEL..."""

import argparse
import sys

from tests.support.vela_oracle import by_backend, by_hand

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--accelerator", default="ethos-u55-128")
    arguments = parser.parse_args()
    compared = wrong = 0
    for path in arguments.models:
        if not (expected := by_hand(path, arguments.accelerator)):
            print(f"{path}: Vela does not compile it")
            continue
        found = by_backend(path, arguments.accelerator)
        differences = [
            f"{key}: {found[key]}, not {expected[key]}" for key in found if found[key] != expected[key]
        ]
        figures = f"{found['on the CPU'].total()} nodes on the CPU, {found['cycles']:,} cycles"
        print(f"{path}: {'; '.join(differences) or f'the same, {figures}'}", flush=True)
        compared, wrong = compared + 1, wrong + bool(differences)
    print(f"{compared - wrong} of {compared} are the same")
    sys.exit(wrong or not compared)
