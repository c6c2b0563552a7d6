"""The plugin's options for the NPU, which Qualcomm calls HTP."""

from typing import Any, Literal

from delegatebench.backends.options import Effect, Option, Where

_UINT32_MAX = 2**32 - 1


def _option(name: str, kind: Any, default: Any, doc: str, *changes: Effect, **more: Any) -> Option:
    return Option(name, kind, default, f"--qualcomm_{name}", doc, changes, **more)


OPTIONS = (
    _option(
        "use_int64_bias_as_int32",
        bool,
        True,
        "Narrow the int64 bias of a 16x8 layer to int32. A bias that does not fit then refuses its node.",
        Effect.SUPPORT,
        acts_on=(Where.PREDICTION,),
    ),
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
    _option(
        "optimization_level",
        Literal["O1", "O2", "O3"],
        "O3",
        "How hard the SDK's compiler works.",
        Effect.START_UP,
        Effect.SCHEDULING,
    ),
    _option(
        "use_conv_hmx",
        bool,
        True,
        "Run shallow convolutions on the matrix unit: faster, and less exact with asymmetric weights.",
        Effect.NUMERICS,
    ),
    _option(
        "use_fold_relu",
        bool,
        True,
        "Fold a RELU into its convolution, which is right only if the output's range lies within the RELU's.",
        Effect.NUMERICS,
    ),
    _option(
        "vtcm_size",
        int,
        0,
        "How much of the NPU's fast memory to use; 0 is all of it.",
        Effect.MEMORY,
        minimum=0,
        maximum=_UINT32_MAX,
    ),
    _option(
        "num_hvx_thread",
        int,
        0,
        "Threads on the vector unit; 0 is all of them.",
        Effect.SCHEDULING,
        minimum=0,
        maximum=_UINT32_MAX,
    ),
    _option(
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
