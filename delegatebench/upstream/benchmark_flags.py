"""The flags of upstream's benchmark_model: what each is, what becomes of it here, and its syntax."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

from delegatebench.backends.registry import ranked_backends
from delegatebench.errors import UsageError

Value: TypeAlias = bool | int | float | str

SETTINGS_FLAG = "stable_delegate_settings_file"
INT_MAX = 2**31 - 1
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Support(StrEnum):
    WORKS = "works"
    NO_EFFECT = "no effect"
    REFUSED = "refused"
    NO_DELEGATE = "exit 3"


@dataclass(frozen=True)
class BenchmarkFlag:
    name: str
    default: Value
    support: Support
    label: str = ""  # Under which the log repeats its value.
    note: str = ""


def _works(name: str, default: Value, label: str, note: str = "") -> BenchmarkFlag:
    return BenchmarkFlag(name, default, Support.WORKS, label, note)


def _alike(support: Support, note: str, **defaults: Value) -> list[BenchmarkFlag]:
    return [BenchmarkFlag(name, default, support, note=note) for name, default in defaults.items()]


def _refused(why: str, **defaults: Value) -> list[BenchmarkFlag]:
    return _alike(Support.REFUSED, why, **defaults)


def _device_only(name: str, label: str) -> BenchmarkFlag:
    return BenchmarkFlag(name, False, Support.NO_DELEGATE, label, "The delegate needs its own device")


_NO_API = "LiteRT's Python package cannot set it"
_NO_PROTO = "No protocol buffers are written; `run --output` saves JSON"
_NOT_ON_GPU = "The `gpu` backend has no such option"
_ONLY_EXPLICIT = "As upstream, only with `--use_xnnpack=true`"

_TABLE = (
    _works("num_runs", 50, "Min num runs"),
    _works("min_secs", 1.0, "Min runs duration (seconds)"),
    _works("max_secs", 150.0, "Max runs duration (seconds)", "For each phase"),
    _works("run_delay", -1.0, "Inter-run delay (seconds)"),
    _works("run_frequency", -1.0, "Number of prorated runs per second", "Overrides `run_delay`"),
    _works("num_threads", -1, "Num threads", "-1 and 0 mean one thread"),
    _works("benchmark_name", "", "Benchmark name", "As upstream, only logged"),
    _works("output_prefix", "", "Output prefix", "As upstream, only logged"),
    _works("warmup_runs", 1, "Min warmup runs"),
    _works("warmup_min_secs", 0.5, "Min warmup runs duration (seconds)"),
    _works("verbose", False, ""),
    _works("dry_run", False, "Run w/o invoking kernels", "Stops after initialization, with no timings"),
    _works("report_peak_memory_footprint", False, "Report the peak memory footprint", "Python's included"),
    _works("memory_footprint_check_interval_ms", 50, "Memory footprint check interval (ms)"),
    *_refused(_NO_API, use_caching=False),
    *_refused("It needs a special build of the GPU delegate", gpu_invoke_loop_times=1),
    _works("graph", "", "Graph", "Required"),
    _works("signature_to_run_for", "", "Signature to run", "Required if the model has several"),
    _works("list_signatures", False, "List signatures from the provided model", "Exits 0; upstream exits 1"),
    _works("input_layer", "", "Input layers"),
    _works("input_layer_shape", "", "Input shapes"),
    _works("input_layer_value_range", "", "Input value ranges"),
    _works("input_layer_value_files", "", "Input value files", "Also reads .npy, .npz and images"),
    _works("require_full_delegation", False, "Require full delegation", "Exit 1 when it is not met"),
    *_refused(_NO_API, allow_fp16=False),
    _works("enable_op_profiling", False, "Enable op profiling", "In a pass of its own"),
    _works("op_profiling_output_mode", "stdout", "Op profiling output mode.", "stdout or csv, not proto"),
    _works("op_profiling_output_file", "", "Op profiling output file."),
    _works("profiling_output_csv_file", "", "CSV File to export profiling data to"),
    *_alike(
        Support.NO_EFFECT,
        "This profiler drops no event",
        max_profiling_buffer_entries=1024,
        allow_dynamic_profiling_buffer_increase=False,
    ),
    *_refused(
        _NO_PROTO,
        export_model_runtime_info=False,
        model_runtime_info_output_file="",
        output_proto_filepath="",
        result_file_path="",
    ),
    *_refused(
        "The litert engine keeps the interpreter's default",
        release_dynamic_tensors=False,
        optimize_memory_for_large_tensors=0,
        disable_delegate_clustering=False,
        enable_builtin_cast_constant_cache=False,
    ),
    *_refused("`run --save-outputs` saves the outputs", output_filepath=""),
    *_refused(
        "`inspect` and `coverage` show the graph",
        print_preinvoke_state=False,
        print_postinvoke_state=False,
        tensor_name_display_length=25,
        tensor_type_display_length=15,
        alloc_type_display_length=18,
    ),
    _works("help", False, ""),
    *_refused(
        "No delegate on this host takes it; `coverage` predicts its effect",
        max_delegated_partitions=0,
        min_nodes_per_partition=0,
    ),
    *_refused(_NOT_ON_GPU, delegate_serialize_dir="", delegate_serialize_token=""),
    *_refused("It needs a debug build", first_delegate_node_index=0, last_delegate_node_index=INT_MAX),
    _works("use_xnnpack", False, "Use xnnpack", "Unset, XNNPACK is still applied; false turns it off"),
    _works("xnnpack_force_fp16", False, "xnnpack_force_fp16", _ONLY_EXPLICIT),
    _works("xnnpack_weight_cache_file_path", "", "xnnpack_weight_cache_file_path", _ONLY_EXPLICIT),
    *_refused(_NO_API, xnnpack_runtime_flags=0),
    _works("use_ynnpack", False, "Use ynnpack", "Exit 3 unless this LiteRT links YNNPACK"),
    _works("ynnpack_static_shape", False, "YNNPACK static shape"),
    _works("ynnpack_fast_math", False, "YNNPACK fast math"),
    _works("ynnpack_consistent_arithmetic", False, "YNNPACK consistent arithmetic"),
    _works("ynnpack_no_excess_precision", False, "YNNPACK no excess precision"),
    _works("use_gpu", False, "Use gpu", "LiteRT's GPU accelerator; exit 3 without a GPU"),
    _works("gpu_precision_loss_allowed", True, "Allow lower precision in gpu"),
    _works("gpu-precision", "auto", "GPU precision", "auto, fp16 or fp32; from LiteRT's own benchmark_model"),
    _works("gpu_wait_type", "", "GPU delegate wait type", "passive, active or do_not_wait"),
    *_refused(
        _NOT_ON_GPU,
        gpu_experimental_enable_quant=True,
        gpu_inference_for_sustained_speed=False,
        gpu_backend="",
    ),
    _device_only("use_hexagon", "Use Hexagon"),
    *_refused("It is for the Hexagon delegate", hexagon_lib_path="/data/local/tmp", hexagon_profiling=False),
    _device_only("use_nnapi", "Use NNAPI"),
    *_refused(
        "It is for the NNAPI delegate",
        nnapi_execution_preference="",
        nnapi_execution_priority="",
        nnapi_accelerator_name="",
        disable_nnapi_cpu=True,
        nnapi_allow_fp16=False,
        nnapi_allow_dynamic_dimensions=False,
        nnapi_use_burst_mode=False,
        nnapi_support_library_path="",
    ),
    _device_only("use_coreml", "Use CoreML"),
    *_refused("It is for the Core ML delegate", coreml_version=0),
    _works("external_delegate_path", "", "External delegate path", "Loads the library, which runs its code"),
    _works("external_delegate_options", "", "External delegate options"),
    _works(SETTINGS_FLAG, "", "Delegate settings file path", "Needs `--allow-library`"),
)
FLAGS = {flag.name: flag for flag in _TABLE}

# The flags that apply a delegate, each with its name in the tool's log.
SWITCHES = {
    "use_xnnpack": "XNNPACK",
    "use_ynnpack": "YNNPACK",
    "use_gpu": "GPU",
    "use_hexagon": "Hexagon",
    "use_nnapi": "NNAPI",
    "use_coreml": "COREML",
    "external_delegate_path": "EXTERNAL",
    SETTINGS_FLAG: "STABLE_DELEGATE",
}

for _backend in ranked_backends():
    for _name, _default in _backend.upstream.new_flags.items():
        if _name in _backend.upstream.switches:
            FLAGS[_name], SWITCHES[_name] = _device_only(_name, f"Use {_backend.title}"), _backend.title
        else:
            FLAGS[_name] = BenchmarkFlag(_name, _default, Support.REFUSED, note=f"It is for {_backend.title}")


@dataclass(frozen=True)
class CommandLine:
    given: Mapping[str, Value]  # In the order typed, which is the order that delegates are applied in.
    unconsumed: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, FLAGS[name].default)

    @property
    def changed(self) -> list[str]:
        return [name for name, value in self.given.items() if value != FLAGS[name].default]

    @property
    def delegates(self) -> list[str]:
        return [name for name in self.changed if name in SWITCHES]

    def spelled(self, name: str) -> str:
        return spell(name, self[name])


def parse_flags(arguments: Iterable[str]) -> CommandLine:
    """As upstream: only --name=value is a flag, and of two with one name the first counts."""
    given: dict[str, Value] = {}
    unconsumed = []
    for argument in arguments:
        name, equals, text = argument.removeprefix("--").partition("=")
        if argument.startswith("--") and equals and name in FLAGS and name not in given:
            given[name] = _value(FLAGS[name], text)
        else:
            unconsumed.append(argument)
    return CommandLine(given, tuple(unconsumed))


def spell(name: str, value: Value) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"--{name}={text.removesuffix('.0') if isinstance(value, float) else text}"


def _value(flag: BenchmarkFlag, text: str) -> Value:
    if isinstance(flag.default, str):
        return text
    word = text.strip()  # A script saved with CRLF leaves a CR on its last flag.
    if isinstance(flag.default, bool):
        if word.lower() in _BOOLEANS:
            return _BOOLEANS[word.lower()]
        wanted = "true, false, 1 or 0"
    elif isinstance(flag.default, int):
        if re.fullmatch(r"[+-]?[0-9]{1,10}", word) and abs(int(word)) <= INT_MAX:
            return int(word)
        wanted = "a whole number that fits 32 bits"
    else:
        is_number = re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", word)
        if is_number and math.isfinite(float(word)):
            return float(word)
        wanted = "a number"
    raise UsageError(f'--{flag.name} is "{text[:60]}". Use {wanted}.')
