"""Handing a tensor from one call to the next without a copy, by giving both calls the same memory."""

from collections.abc import Sequence

import numpy as np

from delegatebench.errors import EngineError
from delegatebench.runtime import abi
from delegatebench.runtime.jobs import Array, Call
from delegatebench.runtime.observer import Observer

_ALIGNMENT = 64
_SPARE_BYTES = 128  # XNNPACK may read past a tensor's end.


class SharedBuffers:
    """The Interpreter's wrapper lacks the runtime's custom allocations, so this sets the tensors itself."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._buffers: dict[tuple[str, int], list[Array]] = {}  # By name and size: one, or two in turn.
        self._outputs: dict[int, tuple[abi.CTensor, Array]] = {}  # By position, for the call that is bound.

    def bind(self, call: Call, inputs: Sequence[Array]) -> set[int]:
        """Returns the positions of the inputs that are in place already, being views from `view`."""
        self._outputs, ready = {}, set()
        for carried in call.get("carried", ()):
            name, taken, given = carried["name"], carried["input"], carried["output"]
            source = None
            if taken is not None:
                tensor, value = self._tensor(call, call["inputs"][taken][0]), inputs[taken]
                if tensor.bytes != value.nbytes:
                    raise EngineError(f'the runtime does not hold "{name}" as expected. It may be too new.')
                known = self._buffers.get((name, tensor.bytes), ())
                held = next((each for each in known if each.ctypes.data == value.ctypes.data), None)
                source = self._buffer(name, tensor.bytes) if held is None else held
                if _point(tensor, source) and held is not None:
                    ready.add(taken)
            if given is not None:
                tensor = self._tensor(call, call["outputs"][given][0])
                is_over_it = carried["in_place"] and source is not None and len(source) == tensor.bytes
                target = (
                    self._buffer(name, tensor.bytes, source) if source is None or not is_over_it else source
                )
                if _point(tensor, target):
                    self._outputs[given] = tensor, target
        return ready

    def view(self, position: int) -> Array | None:
        """An output's bytes, unless the runtime kept it elsewhere."""
        tensor, buffer = self._outputs.get(position, (None, None))
        return buffer if tensor and buffer is not None and tensor.data == buffer.ctypes.data else None

    def _tensor(self, call: Call, index: int) -> abi.CTensor:
        return self._observer.tensor(call["subgraph"], index)

    def _buffer(self, name: str, size: int, other_than: Array | None = None) -> Array:
        known = self._buffers.setdefault((name, size), [])
        if all(each is other_than for each in known):
            memory = np.zeros(size + _ALIGNMENT + _SPARE_BYTES, np.uint8)
            known.append(memory[-memory.ctypes.data % _ALIGNMENT :][:size])
        return next(each for each in known if each is not other_than)


def _point(tensor: abi.CTensor, buffer: Array) -> bool:
    """A tensor that its kernel allocates on each run stays the kernel's."""
    if tensor.allocation not in (abi.IN_ARENA, abi.CUSTOM_ALLOCATION):
        return False
    tensor.allocation, tensor.data = abi.CUSTOM_ALLOCATION, buffer.ctypes.data
    return True
