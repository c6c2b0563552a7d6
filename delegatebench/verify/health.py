"""Whether outputs are plainly broken, whatever the reference says: NaN, Inf, or one value for any input."""

from collections.abc import Sequence

import numpy as np

from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.config.binding import Binding
from delegatebench.inputs.calls import Calls
from delegatebench.model import Array, Subgraph, Tensor
from delegatebench.results.report import OutputHealth
from delegatebench.verify.agreement import by_index, defined_values
from delegatebench.verify.tolerance import quantization_step

ROUNDING_STEPS = 2
SATURATED = 0.99


def has_one_value(values: Array) -> bool:
    return values.dtype.kind not in "OSU" and bool(
        (values == values.ravel()[:1]).all() or np.isnan(values).all()
    )


def is_constant(calls: Calls) -> bool:
    """Whether each output has one value throughout. Agreement on such outputs proves nothing."""
    outputs = [np.concatenate([value.ravel() for value in values]) for values in zip(*calls, strict=True)]
    return any(output.size > 1 for output in outputs) and all(map(has_one_value, outputs))


def ignores_input(calls: Calls) -> bool:
    """Whether several calls, on different inputs, all gave the same outputs."""
    return len(calls) > 1 and all(all(map(np.array_equal, calls[0], outputs)) for outputs in calls[1:])


def health_of(binding: Binding, outputs: Calls, probes: Calls = ()) -> tuple[OutputHealth, ...]:
    """NaN and Inf are counted without the probes, whose number differs from model to model."""
    graph = binding.entry.subgraph
    known = [by_index(graph.outputs, values) for values in (*outputs, *probes)]
    found = []
    for name, tensor in zip(binding.entry.output_names, graph.outputs, strict=True):
        if tensor.dtype.numpy.kind not in "Oc":
            defined = (defined_values(graph, tensor, each[tensor.index], each)[0] for each in known)
            samples = [values.ravel().astype(np.float64) for values in defined]
            found.append(_health(name, graph, tensor, samples[: len(outputs)], samples[len(outputs) :]))
    return tuple(found)


def _health(
    name: str, graph: Subgraph, tensor: Tensor, samples: Sequence[Array], probes: Sequence[Array]
) -> OutputHealth:
    counted, values = np.concatenate(samples), np.concatenate([*samples, *probes])
    finite, step = values[np.isfinite(values)], quantization_step(graph, tensor)
    spread, producer = float(np.ptp(finite)) if finite.size else 0, graph.producer(tensor)
    is_whole = tensor.dtype.numpy.kind in "iub" and step is None
    rounding = ROUNDING_STEPS * (step or 0)
    return OutputHealth(
        name=name,
        nan=float(np.isnan(counted).sum() / max(1, counted.size)),
        inf=float(np.isinf(counted).sum() / max(1, counted.size)),
        constant=float(finite[0]) if finite.size == values.size > 1 and has_one_value(values) else None,
        varies=spread > rounding,
        follows_input=_follows_input(tensor, samples[0], probes, rounding),
        is_probed=bool(probes),
        is_discrete=is_whole or bool(producer and producer.kind in PICKING_OPS),
    )


def _follows_input(tensor: Tensor, first: Array, probes: Sequence[Array], rounding: float) -> bool | None:
    if not probes or not first.size:
        return None
    if any(probe.shape != first.shape for probe in probes):
        return True
    with np.errstate(invalid="ignore"):
        change = max(np.nan_to_num(np.abs(probe - first)).max() for probe in probes)
    if change:
        return True if change > rounding else None
    # A classifier that is certain of its class gives the same scores for any noise.
    dtype, top = tensor.dtype.numpy, first.max()
    is_saturated = top == np.iinfo(dtype).max if dtype.kind in "iu" else SATURATED <= top <= 1
    return None if is_saturated else False
