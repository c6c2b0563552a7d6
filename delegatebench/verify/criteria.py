"""Every rule for "close enough". The table in docs/concepts/correctness.md is generated from this one."""

from dataclasses import dataclass, replace

from delegatebench.verify.tolerance import Tolerance


@dataclass(frozen=True)
class Criterion:
    name: str
    judges: str
    limit: str


CRITERIA: list[Criterion] = []


def _tolerance(name: str, judges: str, tolerance: Tolerance) -> Tolerance:
    CRITERIA.append(Criterion(name, judges, str(tolerance)))
    return tolerance


def _figure(name: str, judges: str, limit: float, text: str) -> float:
    CRITERIA.append(Criterion(name, judges, text.format(limit)))
    return limit


END_TO_END = _tolerance("End to end", "An engine's outputs against the reference's", Tolerance(1, 1e-3))
END_TO_END_FP16 = _tolerance(
    "End to end, fp16", "The same, where the delegate computes in fp16", replace(END_TO_END, relative_l2=0.1)
)
NODE = _tolerance(
    "Node by node", "One node against the reference, from the engine's own inputs to it", Tolerance(2, 1e-3)
)
NODE_FP16 = _tolerance(
    "Node by node, fp16", "The same, for a float result in fp16", replace(NODE, relative_l2=0.1)
)
REWRITE = _tolerance("Rewrite", "A model that `fix` rewrote against its original", Tolerance(1, 1e-4))
LOSSY_REWRITE = _tolerance("Lossy rewrite", "The same, with `--lossy`", replace(REWRITE, relative_l2=0.1))
STRESSED_REWRITE = _tolerance(
    "Rewrite, stressed", "The same, on inputs that are made to break it", replace(REWRITE, relative=1e-2)
)
REWRITE_ON_ENGINE = _tolerance(
    "Rewrite on an engine",
    "Its error there, beyond twice the original's own",
    Tolerance(1, 1e-3, relative_l2=1e-3),
)
REWRITE_IN_FP16 = _tolerance(
    "Rewrite in fp16", "The same, in fp16 or on inputs made to break it", Tolerance(2, 2e-2, relative_l2=2e-2)
)
MIN_SIMILARITY = _figure("Similarity", "A model against its baseline, on data", 0.97, "at least {:g}")
MIN_SIMILARITY_FLOAT = _figure(
    "Similarity without data", "Two float models with the same weights", 0.99, "at least {:g}"
)
MIN_SIMILARITY_QUANTIZED = _figure(
    "Similarity without data, quantized", "The same, where either is quantized", 0.85, "at least {:g}"
)
REARRANGED_ERROR = _figure(
    "Rearranged weights", "Another graph with other weights, without data", 1e-3, "a relative error of {:g}"
)
MOST_GAIN = _figure(
    "Gain", "Scores or an embedding that are alike but for their size", 1.25, "inconclusive past {:g} times"
)
OPTIMIZED_SIMILARITY = _figure(
    "Similarity, optimized",
    "The result of `optimize` against its original, on held-out data",
    0.999,
    "at least {:g}",
)
ERROR_ELSEWHERE = _figure(
    "Optimized, elsewhere",
    "The same, on a few samples in fp16, on the builtin kernels, at other sizes and on zeros",
    10,
    f"at least {MIN_SIMILARITY:g}, or at most {{:g}} times the allowed error",
)
ACCURACY_DROP = _figure("Accuracy", "Top-1 on labelled data against the baseline's", 0.01, "a drop of {:.0%}")


def end_to_end_tolerance(fp16: bool) -> Tolerance:
    return END_TO_END_FP16 if fp16 else END_TO_END


def node_tolerance(fp16: bool) -> Tolerance:
    return NODE_FP16 if fp16 else NODE
