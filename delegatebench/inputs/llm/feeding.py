"""The tokens, positions and masks of one call."""

import numpy as np

from delegatebench.analysis.llm.convention import Role, Stage
from delegatebench.inputs.llm.schedule import StageCall
from delegatebench.model import Array, Tensor

# LiteRT-LM's value for fp16. It hides a token in fp32 just as well, and no sum with it overflows.
MASKED = -45824.0


def placing_inputs(step: StageCall) -> dict[int, Array]:
    """By position, the inputs that say where in the sequence the call is."""
    values = {}
    for position, role in step.stage.roles.items():
        tensor = step.stage.entry.subgraph.inputs[position]
        if role is Role.POSITIONS:
            values[position] = padded(np.arange(step.start, step.end), tensor)
        elif role is Role.SPAN:
            values[position] = padded(np.array([step.start, step.end, step.end]), tensor)
        elif role is Role.MASK:
            values[position] = _mask(step, tensor, np.arange(tensor.shape[-1]), None)
        elif role is Role.LOCAL_MASK:
            window = step.stage.window or step.stage.ring
            values[position] = _mask(step, tensor, _ring_positions(step, tensor.shape[-1]), window)
    return values


def somewhere(stage: Stage, rng: np.random.Generator) -> StageCall:
    """A full call, at any place that the context has room for."""
    last = max(0, (stage.context or 0) - stage.tokens)
    return StageCall(stage, int(rng.integers(last // 2, last, endpoint=True)), stage.tokens)


def padded(values: Array, tensor: Tensor) -> Array:
    """The values first, then zeros."""
    whole = np.zeros(tensor.size, tensor.dtype.numpy)
    whole[: values.size] = values.ravel()
    return whole.reshape(tensor.shape)


def _ring_positions(step: StageCall, columns: int) -> Array:
    """The position of the token behind each column of a local mask; negative for a slot that is empty.

    A prefill could overwrite what its first tokens must see. So its columns may be the ring as it was before
    the call, and then the new tokens. Otherwise they are the ring once the call has written to it.
    """
    ring = step.stage.ring
    if ring and columns == ring + step.stage.tokens:
        return np.concatenate([_held(ring, step.start), step.start + np.arange(step.stage.tokens)])
    return _held(columns, step.end)


def _held(slots: int, written: int) -> Array:
    """The newest position in each slot of a ring, after so many tokens."""
    return written - 1 - (written - 1 - np.arange(slots)) % slots


def _mask(step: StageCall, tensor: Tensor, positions: Array, window: int | None) -> Array:
    """Each token sees itself and those before it, within the window. Padding sees nothing."""
    rows = np.arange(step.stage.tokens)[:, None]
    oldest = np.maximum(0, step.start + rows - window + 1) if window else 0
    visible = (oldest <= positions) & (positions <= step.start + rows) & (rows < step.count)
    shape = [1] * (tensor.rank - 1) + [-1]
    shape[max(axis for axis, extent in enumerate(tensor.shape[:-1]) if extent == len(rows))] = len(rows)
    dtype = tensor.dtype.numpy
    values = visible if dtype.kind == "b" else np.where(visible, dtype.type(0), dtype.type(MASKED))
    return np.ascontiguousarray(np.broadcast_to(values.reshape(shape), tensor.shape))
