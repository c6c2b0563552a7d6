"""Whether outputs are plainly broken, whatever the reference says: NaN, Inf, or one value for any input."""

from collections.abc import Sequence

import numpy as np

from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.config.binding import Binding
from delegatebench.inputs.calls import Calls
from delegatebench.inputs.values import generates_inputs, input_values
from delegatebench.model import Array, Subgraph, Tensor
from delegatebench.results.report import OutputHealth
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import by_index, defined_values
from delegatebench.verify.tolerance import quantization_step

MOST_PROBES = 8
ROUNDING_STEPS = 2


def probed_health(worker: Worker, binding: Binding, outputs: Calls) -> tuple[OutputHealth, ...]:
    """The worker has the model open. While an output has not varied, it is given other inputs.

    A sound model may answer all noise alike, so these range from noise to nearly flat.
    """
    seen = list(outputs)
    for probe in range(1, MOST_PROBES + 1 if generates_inputs(binding) else 0):
        if all(output.varies for output in health_of(binding, seen)):
            break
        seen.append(worker.call(_flattened(binding, probe), binding.config.signature))
    return health_of(binding, seen)


def health_of(binding: Binding, outputs: Calls) -> tuple[OutputHealth, ...]:
    graph = binding.entry.subgraph
    known = [by_index(graph.outputs, values) for values in outputs]
    return tuple(
        _health(
            name,
            graph,
            tensor,
            [defined_values(graph, tensor, each[tensor.index], each)[0] for each in known],
        )
        for name, tensor in zip(binding.entry.output_names, graph.outputs, strict=True)
        if tensor.dtype.numpy.kind not in "Oc"
    )


def _health(name: str, graph: Subgraph, tensor: Tensor, samples: Sequence[Array]) -> OutputHealth:
    values = np.concatenate([sample.ravel() for sample in samples]).astype(np.float64)
    finite, step = values[np.isfinite(values)], quantization_step(graph, tensor)
    spread, producer = float(np.ptp(finite)) if finite.size else 0, graph.producer(tensor)
    is_whole = tensor.dtype.numpy.kind in "iub" and step is None
    return OutputHealth(
        name=name,
        nan=float(np.isnan(values).sum() / max(1, values.size)),
        inf=float(np.isinf(values).sum() / max(1, values.size)),
        constant=float(finite[0]) if finite.size == values.size > 1 and not spread else None,
        varies=spread > ROUNDING_STEPS * (step or 0),
        is_discrete=is_whole or bool(producer and producer.kind in PICKING_OPS),
    )


def _flattened(binding: Binding, probe: int) -> list[Array]:
    """Generated values drawn towards one of their own, so they stay within their range."""
    inputs, kept = input_values(binding, probe), 0.5**probe
    for position, (tensor, value) in enumerate(zip(binding.input_tensors, inputs, strict=True)):
        is_signal = value.dtype.kind == "f" or tensor.scale > 0
        if is_signal and value.size and position not in binding.given:
            inputs[position] = np.asarray(value * kept + float(value.flat[0]) * (1 - kept)).astype(
                value.dtype
            )
    return inputs
