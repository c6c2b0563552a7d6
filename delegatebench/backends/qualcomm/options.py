"""The plugin's options for the NPU, which Qualcomm calls HTP."""

from typing import Any, Literal

from delegatebench.backends.options import Effect, Option, Where

DEFAULT_SOC = "SM8650"
_UINT32_MAX = 2**32 - 1


def _option(name: str, kind: Any, default: Any, doc: str, *changes: Effect, **more: Any) -> Option:
    return Option(name, kind, default, f"--qualcomm_{name}", doc, changes, **more)


def _of_compiler(name: str, kind: Any, default: Any, doc: str, *changes: Effect, **more: Any) -> Option:
    return _option(name, kind, default, doc, *changes, acts_on=(Where.PREDICTION,), **more)


SOC_MODEL = Option(
    "soc_model",
    str,
    None,
    "--soc_model",
    f"The chip that the SDK compiles for. Without it, {DEFAULT_SOC}, the Snapdragon 8 Gen 3.",
    (Effect.SUPPORT, Effect.MEMORY),
    (Where.PREDICTION,),
)
INT64_BIAS = _of_compiler(
    "use_int64_bias_as_int32",
    bool,
    True,
    "Narrow the int64 bias of a 16x8 layer to int32. A bias that does not fit then refuses its node.",
    Effect.SUPPORT,
)
PLUGIN_OPTIONS = (
    INT64_BIAS,
    _option(
        "htp_performance_mode",
        Literal[
            "default",
            "sustained_high_performance",
            "burst",
            "high_performance",
            "power_saver",
            "low_power_saver",
            "high_power_saver",
            "low_balanced",
            "balanced",
            "extreme_power_saver",
        ],
        "default",
        "The NPU's clocks and voltage; burst is the fastest.",
        Effect.SCHEDULING,
    ),
    _of_compiler(
        "optimization_level",
        Literal["O1", "O2", "O3"],
        "O3",
        "How hard the SDK's compiler works.",
        Effect.START_UP,
        Effect.SCHEDULING,
    ),
    _of_compiler(
        "use_conv_hmx",
        bool,
        True,
        "Run shallow convolutions on the matrix unit: faster, and less exact with asymmetric weights.",
        Effect.NUMERICS,
    ),
    _of_compiler(
        "use_fold_relu",
        bool,
        True,
        "Fold a RELU into its convolution, which is right only if the output's range lies within the RELU's.",
        Effect.NUMERICS,
    ),
    _of_compiler(
        "vtcm_size",
        int,
        0,
        "How much of the NPU's fast memory to use; 0 is all of it.",
        Effect.MEMORY,
        minimum=0,
        maximum=_UINT32_MAX,
    ),
    _of_compiler(
        "num_hvx_thread",
        int,
        0,
        "Threads on the vector unit; 0 is all of them.",
        Effect.SCHEDULING,
        minimum=0,
        maximum=_UINT32_MAX,
    ),
    _of_compiler(
        "enable_weight_sharing",
        bool,
        False,
        "Let signatures share their weights. It works only when compiling ahead of time, on x86-64.",
        Effect.MEMORY,
    ),
    _option(
        "profiling",
        Literal["off", "basic", "detailed", "linting", "optrace"],
        "off",
        "What the SDK's profiler records.",
        Effect.DIAGNOSTICS,
    ),
    _option(
        "log_level",
        Literal["off", "error", "warn", "info", "verbose", "debug"],
        "info",
        "How much the SDK logs.",
        Effect.DIAGNOSTICS,
    ),
)
COMPILER_OPTIONS = tuple(option for option in PLUGIN_OPTIONS if option.acts_on)
OPTIONS = (SOC_MODEL, *PLUGIN_OPTIONS)
