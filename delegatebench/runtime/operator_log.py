"""A LiteRT profiler, for XNNPACK to report its operators to."""

from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint64

from delegatebench.runtime.c_api import Handles, call

_DELEGATE_OPERATOR = 8


class _Event(Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("type", c_int),
        ("start_us", c_uint64),
        ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6),
        ("metadata", c_uint64 * 2),
        ("source", c_int),
    )


class OperatorLog:
    def __init__(self, capacity: int) -> None:
        self._handles = Handles()
        self._profiler = self._handles.create("Profiler", capacity)
        self.pointer = self._profiler.value or 0

    def start(self) -> None:
        """Forgets all earlier events."""
        call("StartProfiler", self._profiler)

    def stop(self) -> None:
        call("StopProfiler", self._profiler)

    def drain(self) -> list[tuple[str, int]]:
        """Names and nanoseconds, since the last call."""
        count = c_int()
        call("GetNumProfilerEvents", self._profiler, byref(count))
        events = (_Event * count.value)()
        if count.value:
            call("GetProfilerEvents", self._profiler, count, events)
        operators = [(e.tag.decode(), e.elapsed_us * 1000) for e in events if e.type == _DELEGATE_OPERATOR]
        self.start()
        return operators

    def __del__(self) -> None:
        self._handles.close()
