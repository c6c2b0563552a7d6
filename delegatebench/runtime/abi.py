"""The leading fields of the TFLite C structs that we touch, as tflite/core/c/common.h lays them out."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import TypeAlias

NativeDelegate: TypeAlias = tuple[int, Callable[[], object]]  # The TfLiteDelegate, and what destroys it.

ALLOW_DYNAMIC_TENSORS = 1
CUSTOM_OP, DELEGATE_OP, NO_SUCH_OP = 32, 51, 127  # Builtin codes.
IN_ARENA, CUSTOM_ALLOCATION = 2, 6  # Where a tensor's data is.

# Both take the context, then the delegate or the node, and return a TfLiteStatus.
Callback = CFUNCTYPE(c_int, c_void_p, c_void_p)


class Delegate(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("prepare", Callback),
        ("buffer_handle_functions", c_void_p * 3),
        ("flags", c_int64),
        ("opaque_builder", c_void_p),
    )


class DelegateParams(Structure):
    _fields_ = (("delegate", c_void_p), ("nodes", c_void_p), ("inputs", c_void_p), ("outputs", c_void_p))


class OpaqueDelegateParams(Structure):
    _fields_ = (("delegate", c_void_p), ("data", c_void_p), ("nodes", c_void_p))


class CQuantization(Structure):
    _fields_ = (("type", c_int), ("parameters", c_void_p))


class CTensor(Structure):
    """All of it, since a context holds an array of them."""

    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dimensions", c_void_p),
        ("scale_and_zero_point", c_int * 2),
        ("allocation", c_int),
        ("bytes", c_size_t),
        ("owner_name_and_delegate", c_void_p * 3),
        ("buffer_handle", c_int),
        ("flags", c_bool * 2),
        ("quantization", CQuantization),
        ("sparsity_and_signature", c_void_p * 2),
    )


class CNode(Structure):
    _fields_ = (
        ("tensor_lists", c_void_p * 4),
        ("user_data", c_void_p),
        ("builtin_data", c_void_p),
        ("custom_data", c_void_p),
        ("custom_data_size", c_int),
        ("delegate", c_void_p),
    )


class Registration(Structure):
    _fields_ = (
        ("init", c_void_p),
        ("free", c_void_p),
        ("prepare", c_void_p),
        ("invoke", c_void_p),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
        ("opaque_operator", c_void_p),
    )


GetExecutionPlan = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))
GetNode = CFUNCTYPE(c_int, c_void_p, c_int, POINTER(POINTER(CNode)), POINTER(POINTER(Registration)))


class CContext(Structure):
    _fields_ = (
        ("tensors_size", c_size_t),
        ("get_execution_plan", c_void_p),
        ("tensors", POINTER(CTensor)),
        ("tensor_functions", c_void_p * 4),
        ("get_node", c_void_p),
        ("replace_nodes", c_void_p),
        ("recommended_threads", c_int),
        ("external_context_functions", c_void_p * 2),
        ("allow_fp16", c_bool),
        ("profiler", c_void_p),
        ("micro_functions", c_void_p * 5),
        ("preview_partitioning", c_void_p),
        ("getters", c_void_p * 3),
        ("acquire_subgraph", CFUNCTYPE(c_int, c_void_p, c_int, POINTER(c_void_p))),
        ("release_subgraph", CFUNCTYPE(c_int, c_void_p, c_int)),
    )


def int_array(address: int | None) -> tuple[int, ...]:
    """The items of a TfLiteIntArray, which starts with their count."""
    if not address:
        return ()
    return tuple((c_int * (c_int.from_address(address).value + 1)).from_address(address))[1:]
