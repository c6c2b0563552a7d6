"""Why a node's result is wrong, and what change to the model avoids it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delegatebench.analysis.costs import stored_source, weight_tensors
from delegatebench.evaluate.locating.trials import Trials
from delegatebench.model import Array, Node, Op, Tensor
from delegatebench.model.names import readable
from delegatebench.results.diff import CauseKind
from delegatebench.verify.agreement import NodeCheck, is_all_nan, may_drift, tensor_difference, uses_fp16
from delegatebench.verify.criteria import end_to_end_tolerance

FP16_MAX = float(np.finfo(np.float16).max)
FP16_MIN_NORMAL = float(np.finfo(np.float16).smallest_normal)
FP16_MIN = float(np.finfo(np.float16).smallest_subnormal)
_SINGULAR_AT_ZERO = (Op.DIV, Op.LOG, Op.POW, Op.RSQRT, Op.SQRT)
_REPORT = "Report it to the delegate's authors, with the model that --extract writes."


@dataclass(frozen=True)
class Explanation:
    kind: CauseKind
    message: str
    fix: str


def explain(trials: Trials, last: int, smallest: Sequence[int]) -> Explanation:
    """`smallest` has the nodes of the smallest part that fails."""
    site = _Site(trials, trials.graph.nodes[last], smallest)
    found = (
        cause
        for find in (_own_nan, _fusion, _overflow, _underflow, _amplification, _nan)
        if (cause := find(site))
    )
    return next(found, None) or _wrong_arithmetic(site)


@dataclass(frozen=True)
class _Site:
    trials: Trials
    node: Node
    smallest: Sequence[int]

    @cached_property
    def fp16(self) -> bool:
        return uses_fp16(self.trials.binding)

    @cached_property
    def check(self) -> NodeCheck | None:
        """The node on its own: against the reference, from the engine's inputs to it."""
        checks = (check for check in self.trials.exposure.checks if check.node.index == self.node.index)
        return max(checks, key=lambda check: check.usage, default=None)

    @property
    def is_right_alone(self) -> bool:
        return self.check is not None and self.check.ok

    @cached_property
    def results(self) -> list[tuple[Tensor, Array]]:
        """The engine's, with every tensor exposed."""
        observed = self.trials.exposure.observed
        return [(tensor, observed[tensor.index]) for tensor in self.node.outputs if tensor.index in observed]

    @cached_property
    def not_finite(self) -> bool:
        """Whether the engine has NaN or Inf where the reference has something else."""
        pairs = ((got, self.trials.expected[tensor.index]) for tensor, got in self.results)
        return any(
            not np.array_equal(got[~np.isfinite(got)], want[~np.isfinite(got)], equal_nan=True)
            for got, want in pairs
            if got.dtype.kind == "f" and got.shape == want.shape
        )

    def magnitudes(self) -> Iterator[tuple[str, Array]]:
        """The reference's finite, nonzero float values in the node's operands and then its results."""
        for tensor in (*self.node.present_inputs, *self.node.outputs):
            stored = stored_source(self.trials.graph, tensor)
            value = stored.value() if stored else self.trials.expected.get(tensor.index)
            if value is not None and value.dtype.kind == "f":
                sizes = np.abs(value[np.isfinite(value) & (value != 0)]).astype(np.float64)
                role = "its result" if tensor in self.node.outputs else f'its input "{readable(tensor.name)}"'
                if sizes.size:
                    yield role, sizes


def _own_nan(site: _Site) -> Explanation | None:
    if not any(
        is_all_nan(site.trials.expected[tensor.index]) for tensor in site.trials.results_of(site.node)
    ):
        return None
    return Explanation(
        kind="nan",
        message="Its result is NaN in the reference too, so the model or its inputs are at fault.",
        fix="Check the node's weights for NaN, and pass real inputs with --input or another --range.",
    )


def _fusion(site: _Site) -> Explanation | None:
    """Exposed tensors keep nodes apart, so a fault that then goes away is in how they are combined."""
    trials, graph = site.trials, site.trials.graph
    tolerance = end_to_end_tolerance(site.fp16)
    is_right_exposed = all(
        tolerance.allows(tensor_difference(graph, tensor, got, trials.expected))
        for tensor, got in site.results
    )
    partners = [
        node
        for node in map(graph.nodes.__getitem__, site.smallest)
        if node is not site.node and trials.results_of(node)
    ]
    # A cut that may drift, and whose nodes are all right, fails only by differing from the exposed run.
    goes_away = is_right_exposed or may_drift(trials.cut(site.node.index).checker.binding)
    if not (partners and site.is_right_alone and goes_away):
        return None
    others = " and ".join(map(str, partners)) if len(partners) <= 2 else f"{len(partners)} nodes before it"
    between = next((node.output for node in partners if site.node in graph.consumers(node.output)), None)
    return Explanation(
        kind="fusion",
        message=f"The node is right on its own, and wrong when the delegate combines it with {others}.",
        fix=f'Make "{readable((between or partners[-1].output).name)}" an output of the model, which '
        f"keeps the nodes apart. {_REPORT}",
    )


def _overflow(site: _Site) -> Explanation | None:
    if not site.fp16:
        return None
    fix = "Keep the values in range: scale them down before this node, and up again after it"
    fix += ", or use MEAN in place of SUM." if site.node.op is Op.SUM else "."
    for role, sizes in site.magnitudes():
        if (largest := sizes.max()) > FP16_MAX:
            value = f"{largest:,.0f}" if largest < 1e9 else f"{largest:.3g}"
            message = f"In {role}, {value} does not fit fp16, whose largest value is {FP16_MAX:,.0f}."
            return Explanation(kind="fp16_overflow", message=message, fix=fix)
    if site.not_finite and not site.is_right_alone and site.node.op not in _SINGULAR_AT_ZERO:
        message = (
            "Its inputs and result fit fp16, yet it gives Inf or NaN. Most likely a value inside the node, "
            f"such as a running sum, passes fp16's largest value, {FP16_MAX:,.0f}."
        )
        return Explanation(kind="fp16_overflow", message=message, fix=fix)
    return None


def _underflow(site: _Site) -> Explanation | None:
    for role, sizes in site.magnitudes() if site.fp16 else ():
        if sizes.max() < FP16_MIN_NORMAL:
            found = f"even {sizes.max():.3g} is below fp16's smallest normal value, {FP16_MIN_NORMAL:.3g}"
        elif sizes.min() < FP16_MIN_NORMAL and site.node.op in _SINGULAR_AT_ZERO:
            found = f"{sizes.min():.3g} is below fp16's smallest normal value, {FP16_MIN_NORMAL:.3g}"
        else:
            continue
        return Explanation(
            kind="fp16_underflow",
            message=f"In {role}, {found}. Such values lose digits, and below {FP16_MIN:.0e} become 0.",
            fix="Scale the values up before this node, or raise an epsilon to at least 1e-4.",
        )
    return None


def _amplification(site: _Site) -> Explanation | None:
    if not site.is_right_alone:
        return None
    earlier = (
        check
        for check in site.trials.exposure.checks
        if check.node.index < site.node.index and check.node.index in site.smallest and check.usage
    )
    source = max(earlier, key=lambda check: check.usage, default=None)
    origin = f" The largest share comes from {source.node}, which is {source.difference}." if source else ""
    return Explanation(
        kind="amplification",
        message=f"The node is right for the inputs that it gets, and magnifies their small errors.{origin}",
        fix="The model is ill-conditioned here. Avoid subtracting near-equal values, dividing by small ones "
        "or rounding at a threshold; and check whether real inputs (--input) come this close.",
    )


def _nan(site: _Site) -> Explanation | None:
    if not (site.not_finite and site.check):
        return None
    return Explanation(
        kind="nan",
        message=f"From the same inputs, its result is {site.check.difference}.",
        fix="Keep its inputs away from 0, Inf and the edge of the op's domain, with a clamp or an epsilon "
        "that survives quantization.",
    )


def _wrong_arithmetic(site: _Site) -> Explanation:
    node = site.node
    message = "Its result is wrong, and it could not be checked on its own."
    if check := site.check:
        message = f"From the same inputs, its result is {check.difference} (allowed: {check.tolerance})."
    if node.called_subgraphs:
        called = " or ".join(map(str, dict.fromkeys(node.called_subgraphs)))
        message += f" The fault may be inside subgraph {called}, which is not searched."
    tensors = (*node.present_inputs, *node.outputs, *weight_tensors(site.trials.graph, node))
    if any(tensor.quantization or tensor.block_quantization for tensor in tensors):
        return Explanation(
            kind="quantization",
            message=f"{message} The engine scales or rounds this quantized node in another way.",
            fix=f"Leave this layer in float when converting, or calibrate its ranges again. {_REPORT}",
        )
    return Explanation(kind="kernel", message=message, fix=f"Express this layer with other ops. {_REPORT}")
