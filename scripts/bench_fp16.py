"""How close our fp16 is to a real delegate's, beside how far fp16 moves the outputs."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import delegatebench as db
from delegatebench.inputs.values import bind, input_values
from delegatebench.model import Array

FP16: dict[str, dict[str, object]] = {
    "xnnpack": {"backend": "xnnpack", "options": {"flags": ["qs8", "qu8", "force_fp16"]}},
    "gpu": {"backend": "gpu"},
}


def relative_l2(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Over all outputs together."""
    got, want = (np.concatenate([x.ravel() for x in arrays], dtype=float) for arrays in (actual, expected))
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--backend", choices=FP16, default="xnnpack")
    arguments = parser.parse_args()
    plain, fp16 = db.load_config("cpu"), db.load_config(FP16[arguments.backend])
    print("| Model | Real fp16 to float32 | Our fp16 to float32 | Our fp16 to real fp16 |\n|---|---|---|---|")
    for path in arguments.models:
        model = db.load_model(path)
        inputs = input_values(bind(model, plain))
        exact, ours, real = (
            db.Session(model, config, engine=engine).run(inputs)
            for config, engine in ((plain, "numpy"), (fp16, "numpy"), (fp16, "litert"))
        )
        distances = (relative_l2(real, exact), relative_l2(ours, exact), relative_l2(ours, real))
        print(f"| {path.stem} | {' | '.join(f'{distance:.2g}' for distance in distances)} |")


if __name__ == "__main__":
    main()
