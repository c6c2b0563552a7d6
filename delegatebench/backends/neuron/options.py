"""Neuron's options, the traps in their values, and where the device has the last word."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.checks import listed
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import DType, Model, Node, Op
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS
from delegatebench.notices import Notice

from .ops import RUNTIME_VERSION
from .rules.dtypes import CAST_SOURCES

_NAME = name_of(__name__)
MAX_MILLISECONDS = 2**16 - 1
MIN_MAGIC_NUMBER = 28
NO_CHECK = "no_operation_check"
TIME_LIMITS = {
    "inference_deadline_ms": "The deadline for one inference, as a hint to the scheduler",
    "inference_abort_time_ms": "The longest that one inference may take before it is aborted",
}
_SETTINGS = "MtkNeuronSettings"
_CACHING = "CompilationCachingSettings"

OPTIONS = (
    Option(
        "execution_preference",
        Literal["undefined", "low_power", "fast_single_answer", "sustained_speed", "turbo_boost"],
        "fast_single_answer",
        f"{_SETTINGS}.execution_preference",
        "What compilation and clocks favour. In settings, undefined leaves the default.",
        changes=(Effect.SCHEDULING,),
        prefixes=("PREFERENCE_", "ExecutionPreference_PREFERENCE_", "k"),
    ),
    Option(
        "execution_priority",
        Literal["undefined", "low", "medium", "high"],
        "high",
        f"{_SETTINGS}.execution_priority",
        "This model's priority among the NPU's other work. In settings, undefined leaves the default.",
        changes=(Effect.SCHEDULING,),
        prefixes=("PRIORITY_", "ExecutionPriority_PRIORITY_", "kPriority"),
    ),
    Option(
        "optimization_hints",
        list[Literal["none", "low_latency", "deep_fusion", "batch_processing"]],
        [],
        f"{_SETTINGS}.optimization_hints",
        "Hints to the compiler, which may be combined.",
        changes=(Effect.START_UP, Effect.SCHEDULING),
        prefixes=("OPTIMIZATION_", "OptimizationHint_OPTIMIZATION_", "kOptimization"),
    ),
    Option(
        "operation_check_mode",
        Literal["no_operation_check", "per_node_operation_check", "pre_operation_check"],
        NO_CHECK,
        f"{_SETTINGS}.operation_check_mode",
        "Whether the device is asked too about what the rules accept: node by node, or all at once.",
        changes=(Effect.SUPPORT, Effect.START_UP),
        prefixes=("OperationCheckMode_", "k"),
    ),
    Option(
        "allow_fp16_precision_for_fp32",
        bool,
        False,
        f"{_SETTINGS}.allow_fp16_precision_for_fp32",
        "Let float32 nodes compute in float16.",
        changes=(Effect.NUMERICS,),
        acts_on=(Where.NUMPY,),
    ),
    *(
        Option(
            name,
            int,
            0,
            f"{_SETTINGS}.{name}",
            f"{meaning}; 0 is none. The delegate keeps only the low 16 bits.",
            changes=(Effect.SCHEDULING,),
            minimum=0,
            maximum=2**31 - 1,
        )
        for name, meaning in TIME_LIMITS.items()
    ),
    Option(
        "use_ahwb",
        bool,
        False,
        f"{_SETTINGS}.use_ahwb",
        "Share inputs and outputs with the NPU through hardware buffers.",
        changes=(Effect.MEMORY,),
    ),
    Option(
        "use_cacheable_buffer",
        bool,
        True,
        f"{_SETTINGS}.use_cacheable_buffer",
        "Let the CPU cache those hardware buffers.",
        changes=(Effect.MEMORY,),
    ),
    Option(
        "compile_options",
        list[str],
        [],
        f"{_SETTINGS}.compile_options",
        "Flags for the vendor's compiler.",
        changes=(Effect.SUPPORT, Effect.START_UP),
    ),
    Option(
        "accelerator_names",
        list[str],
        [],
        f"{_SETTINGS}.accelerator_names",
        "The devices to compile for; empty lets the runtime choose.",
        changes=(Effect.SUPPORT, Effect.SCHEDULING),
    ),
    Option(
        "neuron_config_path",
        str,
        "",
        f"{_SETTINGS}.neuron_config_path",
        "Where the platform's Neuron configuration is on the device. ChromeOS does not use it.",
        changes=(Effect.START_UP,),
    ),
    Option(
        "cache_dir",
        Path,
        None,
        f"{_CACHING}.cache_dir",
        "Where compiled models are kept; the numpy engine keeps its packed weights there. Needs model_token.",
        changes=(Effect.START_UP,),
        acts_on=(Where.NUMPY,),
    ),
    Option(
        "model_token",
        str,
        "",
        f"{_CACHING}.model_token",
        "This model's name in cache_dir.",
        changes=(Effect.START_UP,),
        acts_on=(Where.NUMPY,),
    ),
    Option(
        "library",
        Path,
        None,
        "StableDelegateLoaderSettings.delegate_path",
        "The vendor's stable-delegate library, with which the litert engine runs the real delegate.",
        changes=(Effect.SUPPORT, Effect.NUMERICS),
        acts_on=(Where.LITERT,),
        is_library=True,
    ),
)


def cache_file(options: OptionValues) -> str | None:
    if not (options["cache_dir"] and options["model_token"]):
        return None
    return os.path.join(options["cache_dir"], quote(options["model_token"], safe="")[:100])


_RUNTIME_VERSION = codes.declare(
    f"{_NAME}.runtime_version", "The version of the runtime that the prediction assumes."
)
_DETECTION_POSTPROCESS = codes.declare(
    f"{_NAME}.detection_postprocess", "The device decides on the detection op."
)
_DEVICE_CHECK = codes.declare(f"{_NAME}.device_check", "The device may refuse more nodes.")
_COMPILE_OPTIONS = codes.declare(
    f"{_NAME}.compile_options", "The prediction ignores options of the compiler."
)
_NARROWED = codes.declare(f"{_NAME}.narrowed", "The delegate keeps 16 bits of a time limit.")
_CACHE_INCOMPLETE = codes.declare(
    f"{_NAME}.cache_incomplete", "Only one of the two options that turn caching on is set."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    nodes = [node for subgraph in model.subgraphs for node in subgraph.nodes]
    assumed = f"Neuron's rules assume runtime version {RUNTIME_VERSION}."
    if sensitive := next(filter(_depends_on_version, nodes), None):
        assumed += f" Other versions may refuse {sensitive}."
    yield Notice(_RUNTIME_VERSION, assumed)
    if detector := next((node for node in nodes if node.kind == DETECTION_POSTPROCESS), None):
        yield Notice(
            _DETECTION_POSTPROCESS,
            f"The device decides on {detector}, and refuses it below NeuroPilot magic number "
            f"{MIN_MAGIC_NUMBER}. The prediction assumes that it accepts.",
        )
    yield from _option_notices(options)


def _depends_on_version(node: Node) -> bool:
    source = node.optional_input(0)
    if source is None or not node.outputs:
        return False
    if node.op is Op.CAST:
        return node.output.dtype is DType.FLOAT32 and source.dtype in CAST_SOURCES
    return node.op is Op.QUANTIZE and source.dtype is DType.INT16 and source.zero_point != 0


def _option_notices(options: OptionValues) -> Iterator[Notice]:
    if (mode := options["operation_check_mode"]) != NO_CHECK:
        yield Notice(
            _DEVICE_CHECK,
            f"With {mode}, the device may refuse more nodes: the prediction is an upper bound.",
        )
    if chosen := [name for name in ("compile_options", "accelerator_names") if options[name]]:
        yield Notice(
            _COMPILE_OPTIONS,
            f"The prediction ignores {listed(chosen, 'and')}, which can change what the device accepts.",
        )
    for name in TIME_LIMITS:
        if options[name] > MAX_MILLISECONDS:
            yield Notice(
                _NARROWED,
                f"The delegate keeps 16 bits of {name}, so {options[name]} becomes "
                f"{options[name] & MAX_MILLISECONDS}. Use at most {MAX_MILLISECONDS}.",
            )
    if bool(options["cache_dir"]) != bool(options["model_token"]):
        yield Notice(_CACHE_INCOMPLETE, "Nothing is cached unless both cache_dir and model_token are set.")
