"""The tensor buffers that a compiled model reads and writes, wherever the accelerator wants them."""

import ctypes
from ctypes import Structure, byref, c_int, c_int32, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass

import numpy as np

from delegatebench.runtime.c_api import Handles, call, get
from delegatebench.runtime.jobs import Array, dtype_named

_MAX_RANK = 8
_RANK_BITS = 0x7F
_READ, _WRITE = 0, 1


class _Layout(Structure):
    _fields_ = (("rank", c_uint32), ("dimensions", c_int32 * _MAX_RANK), ("strides", c_uint32 * _MAX_RANK))


class _TensorType(Structure):
    _fields_ = (("element_type", c_int), ("layout", _Layout))


@dataclass(frozen=True)
class Buffer:
    tensor: int
    handle: c_void_p
    host: Array  # The last value read.

    def write(self, value: Array) -> None:
        self.host[...] = value
        ctypes.memmove(self._lock(_WRITE), self.host.ctypes.data, self.host.nbytes)
        call("UnlockTensorBuffer", self.handle)

    def read(self) -> None:
        """Returns once the GPU has finished."""
        ctypes.memmove(self.host.ctypes.data, self._lock(_READ), self.host.nbytes)
        call("UnlockTensorBuffer", self.handle)

    def _lock(self, mode: int) -> c_void_p:
        address = c_void_p()
        call("LockTensorBuffer", self.handle, byref(address), mode)
        return address


@dataclass(frozen=True)
class Allocator:
    """For one signature of a compiled model."""

    handles: Handles
    environment: c_void_p
    compiled: c_void_p
    signature: c_void_p
    signature_index: c_size_t
    dtypes: dict[int, str]  # By tensor.

    def inputs(self) -> list[Buffer]:
        tensors = self._tensors("Input")
        return [self._buffer("Input", position, tensor, None) for position, tensor in enumerate(tensors)]

    def outputs(self) -> list[Buffer]:
        tensors = self._tensors("Output")
        layouts = (_Layout * len(tensors))()
        arguments = (self.compiled, self.signature_index, c_size_t(len(tensors)), layouts, True)
        call("GetCompiledModelOutputTensorLayouts", *arguments)
        return [self._buffer("Output", n, tensor, layouts[n]) for n, tensor in enumerate(tensors)]

    def _tensors(self, side: str) -> list[int]:
        """The "Input" or the "Output" ones, in the order in which the runtime takes their buffers."""
        count = get(f"GetNumSignature{side}s", self.signature).value or 0
        names = (get(f"GetSignature{side}Name", self.signature, c_size_t(n)) for n in range(count))
        return [int(ctypes.string_at(name)) for name in names]

    def _buffer(self, side: str, position: int, tensor: int, layout: _Layout | None) -> Buffer:
        index, tensor_type = c_size_t(position), _TensorType()
        call(
            "GetRankedTensorType",
            get(f"GetSignature{side}TensorByIndex", self.signature, index),
            byref(tensor_type),
        )
        if layout is not None:
            tensor_type.layout = layout
        shape = tensor_type.layout.dimensions[: tensor_type.layout.rank & _RANK_BITS]
        needs = get(f"GetCompiledModel{side}BufferRequirements", self.compiled, self.signature_index, index)
        handle = self.handles.create(
            "TensorBuffer",
            self.environment,
            byref(tensor_type),
            needs,
            constructor="CreateManagedTensorBufferFromRequirements",
        )
        return Buffer(tensor, handle, np.empty(shape, dtype_named(self.dtypes[tensor])))
