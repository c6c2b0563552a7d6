"""XNNPACK and YNNPACK from libLiteRt, as plain delegates.

Only the C API takes their options, but it refuses strings and variable tensors, and is slower to call.
So it makes the delegate, and the same wheel's Interpreter runs it.
"""

from ctypes import Structure, byref, c_uint16, c_void_p
from dataclasses import dataclass
from functools import cache

from delegatebench.engines.litert import c_api
from delegatebench.engines.litert.c_api import Handles, Hardware, Settings
from delegatebench.engines.litert.interpreter import NativeDelegate
from delegatebench.engines.litert.symbols import accelerator_symbol
from delegatebench.errors import EngineError
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder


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
    options = handles.options(Hardware.CPU, {"cpu_options": settings})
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

    handles, graph = Handles(), GraphBuilder()
    environment = handles.environment(Hardware.NONE)
    accelerator = handles.accelerator(environment, note_context)
    content = bytes(graph.model(graph.op(Op.ABS, [graph.input([1])])).source.content)
    with Handles() as passing:
        model, options = passing.model(environment, content), passing.options(Hardware.CPU, {})
        passing.create("CompiledModel", environment, model, options)
    return _Host(handles, contexts[0], environment, accelerator)
