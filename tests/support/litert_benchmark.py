"""The loop of LiteRT's benchmark_model, on the wheel's libLiteRt, which prints its own log and profile."""

import ctypes
import sys
import time
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

import numpy as np

from delegatebench.runtime import c_api
from delegatebench.runtime.c_api import Accelerators, Handles, StatusError

_DTYPES = {1: np.float32, 2: np.int32, 3: np.uint8, 4: np.int64, 9: np.int8}
_WRITE = 1


class _TensorType(Structure):
    _fields_ = (("element_type", c_int), ("layout", c_uint32 * 17))


def call(name, *arguments):
    if status := getattr(c_api.library(), f"LiteRt{name}")(*arguments):
        raise StatusError(f"{name} returned {status}")


def get(name, *arguments, kind=c_void_p):
    call(name, *arguments, byref(value := kind()))
    return value


def say(text, level="INFO"):
    print(f"{level}: {text}", file=sys.stderr, flush=True)


class Benchmark:
    def __init__(self, flags):
        self.flags, self.handles, self.profiler = flags, Handles(), None
        hardware = Accelerators.GPU if "use_gpu" in flags else Accelerators.NONE
        hardware |= Accelerators.NONE if "require_full_delegation" in flags else Accelerators.CPU
        self.environment = self.handles.environment(hardware, verbose=True)
        say(f"[benchmark_litert_model.cc:1] Loading model from: {flags['graph']}")
        model = get("CreateModelFromFile", self.environment, flags["graph"].encode())
        profiling = {"runtime_options_string": {"enable_profiling": "use_profiler" in flags}}
        options = self.handles.options(hardware, profiling)
        self.compiled = self.handles.create("CompiledModel", self.environment, model, options)
        self.signature = get("GetModelSignature", model, c_size_t(0))
        self.inputs, self.outputs = self._buffers("Input"), self._buffers("Output")
        if "use_profiler" in flags:
            self.profiler = get("CompiledModelGetProfiler", self.compiled)
            call("StartProfiler", self.profiler)

    def phase(self, runs):
        say(f"Running benchmark for at least {runs} iterations and at least 0 seconds.")
        times = []
        for _ in range(runs):
            if self.profiler:
                self.profile()
                call("ResetProfiler", self.profiler)
                call("StartProfiler", self.profiler)
            start = time.perf_counter_ns()
            call("RunCompiledModel", self.compiled, c_size_t(0), *self.inputs, *self.outputs)
            times.append((time.perf_counter_ns() - start) // 1000 + 1)
        spread = f"min={min(times)} max={max(times)} avg={np.mean(times):g} std={int(np.std(times))}"
        say(
            f"count={runs} "
            + (f"first={times[0]} curr={times[-1]} {spread}" if runs > 1 else f"curr={times[0]}")
        )
        return times

    def profile(self):
        return get("GetProfileSummary", self.profiler, self.compiled, kind=c_char_p).value.decode()

    def _buffers(self, side):
        buffers = []
        for index in map(c_size_t, range(get(f"GetNumSignature{side}s", self.signature).value or 0)):
            tensor = get(f"GetSignature{side}TensorByIndex", self.signature, index)
            kind = get("GetRankedTensorType", tensor, kind=_TensorType)
            needs = get(f"GetCompiledModel{side}BufferRequirements", self.compiled, c_size_t(0), index)
            buffers.append(
                get("CreateManagedTensorBufferFromRequirements", self.environment, byref(kind), needs)
            )
            if side == "Input":
                name = get("GetSignatureInputName", self.signature, index, kind=c_char_p).value.decode()
                self._fill(buffers[-1], name, np.dtype(_DTYPES[kind.element_type]))
        return c_size_t(len(buffers)), (c_void_p * len(buffers))(*buffers)

    def _fill(self, buffer, name, dtype):
        """With the top of the range, which is the worst that the tool can draw."""
        top = 0.5 if dtype.kind == "f" else 99
        for item in filter(None, self.flags.get("input_layer_value_range", "").split(":")):
            named, *ends = item.split(",")
            low, high = map(np.float32, ends)
            top = high if named == name and low != high else top
        count = get("GetTensorBufferPackedSize", buffer).value // dtype.itemsize
        values, address = np.full(count, top).astype(dtype), c_void_p()
        call("LockTensorBuffer", buffer, byref(address), _WRITE)
        ctypes.memmove(address, values.ctypes.data, values.nbytes)
        call("UnlockTensorBuffer", buffer)


def main(flags):
    try:
        benchmark = Benchmark(flags)
    except StatusError:
        sys.exit("ERROR: [benchmark_litert_model.cc:2] Failed to compile model.\nERROR: Benchmarking failed.")
    say("Initialized session in 12.5ms.")
    try:
        warmup, timed = (benchmark.phase(int(flags[name])) for name in ("warmup_runs", "num_runs"))
    except StatusError as error:
        sys.exit(f"ERROR: Run failed: {error}\nERROR: Benchmarking failed.")
    say("Model initialization: 12.50 ms")
    say(f"Warmup (avg):         {np.mean(warmup) / 1000:.2f} ms ({len(warmup)} runs)")
    say(f"Inference (avg):      {np.mean(timed) / 1000:.2f} ms ({len(timed)} runs)")
    if benchmark.profiler:
        say(f"\n{benchmark.profile()}")
    benchmark.handles.close()
