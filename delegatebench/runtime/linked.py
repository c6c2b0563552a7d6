"""XNNPACK and YNNPACK from libLiteRt, as plain delegates.

Only the C API takes their options, but it refuses strings and variable tensors, and is slower to call.
So it makes the delegate, and the same wheel's Interpreter runs it.
"""

from ctypes import Structure, byref, c_uint16, c_void_p
from dataclasses import dataclass
from functools import cache

from delegatebench.errors import EngineError
from delegatebench.runtime import c_api
from delegatebench.runtime.abi import NativeDelegate
from delegatebench.runtime.c_api import Accelerators, Handles
from delegatebench.runtime.jobs import Settings
from delegatebench.runtime.symbols import accelerator_symbol

# One ABS node, as our writer saves it.
SMALLEST_MODEL = bytes.fromhex("""
    2000000054464c330000000014001c0018001400100000000c0000000800040014000000180000001800000018000000
    20000000fc000000030000000000000000000000010000000400000094ffffff010000001400000000000e0018001400
    10000c00080004000e000000140000001c0000005c0000006000000064000000040000006d61696e0000000001000000
    1400000000000e001400000010000c000b0004000e000000140000000000004e10000000140000000400040004000000
    0100000001000000010000000000000001000000010000000100000000000000020000003000000004000000e4ffffff
    080000000c000000020000007431000001000000010000000c000c0008000000000004000c000000080000000c000000
    0200000074300000010000000100000001000000100000000c000c000b000000000004000c0000006500000000000065
""")


class _Definition(Structure):
    """The start of a LiteRtAcceleratorDef."""

    _fields_ = (
        ("header", c_uint16 * 4),
        ("getters", c_void_p * 4),
        ("create_delegate", c_api.CreateDelegate),
    )


@dataclass(frozen=True)
class _Host:
    """What an accelerator needs in order to make a delegate."""

    handles: Handles
    runtime_context: int
    environment: c_void_p
    accelerator: c_void_p


def is_linked(backend: str) -> bool:
    return bool(_definition_address(backend))


def linked_delegate(backend: str, settings: Settings) -> NativeDelegate:
    host, handles, wrapper = _host(), Handles(), c_void_p()
    options = handles.options(Accelerators.CPU, {"cpu_options": settings})
    create = _Definition.from_address(_definition_address(backend)).create_delegate
    status = create(host.runtime_context, host.environment, host.accelerator, options, byref(wrapper))
    if status or not wrapper:
        handles.close()
        raise EngineError(f"LiteRT did not create its {backend} delegate (status {status}).")
    handles.callback(c_api.function("DestroyDelegateWrapper"), wrapper)
    return c_api.get("UnwrapDelegate", wrapper).value or 0, handles.close


def warm_up() -> None:
    """Pays the once-per-process cost, which is ours and no part of a model's init time."""
    _host()


def _definition_address(backend: str) -> int:
    """0 if the build lacks the delegate, or does not export the variable, as none for Windows does."""
    name = accelerator_symbol(backend)
    if not hasattr(c_api.library(), name):
        return 0
    return c_void_p.in_dll(c_api.library(), name).value or 0


@cache
def _host() -> _Host:
    """The runtime context is only ever passed to an accelerator, so compile a model with one of ours."""
    contexts: list[int] = []

    def note_context(runtime_context: int, *rest: object) -> int:
        contexts.append(runtime_context)
        return 0

    handles = Handles()
    environment = handles.environment(Accelerators.NONE)
    accelerator = handles.accelerator(environment, note_context)
    with Handles() as passing:
        model, options = passing.model(environment, SMALLEST_MODEL), passing.options(Accelerators.CPU, {})
        passing.create("CompiledModel", environment, model, options)
    return _Host(handles, contexts[0], environment, accelerator)
