"""The fields of TfLiteXNNPackDelegateOptions, and the traps in their values."""

from collections.abc import Iterator
from enum import IntFlag
from pathlib import Path
from typing import Any, Literal

from delegatebench import codes
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import DType, Model
from delegatebench.notices import Notice
from delegatebench.runtime.jobs import IN_MEMORY


class Flag(IntFlag):
    QS8 = 0x1
    QU8 = 0x2
    FORCE_FP16 = 0x4
    DYNAMIC_FULLY_CONNECTED = 0x8
    VARIABLE_OPERATORS = 0x10
    TRANSIENT_INDIRECTION_BUFFER = 0x20
    ENABLE_LATEST_OPERATORS = 0x40
    ENABLE_SUBGRAPH_RESHAPING = 0x80
    SLOW_CONSISTENT_ARITHMETIC = 0x200
    DISABLE_SUBGRAPH_RESHAPING = 0x400
    DISABLE_DYNAMICALLY_QUANTIZED_OPS = 0x800


DEFAULT_FLAGS = Flag.QS8 | Flag.QU8

_QUANTIZED_TYPES = {Flag.QS8: DType.INT8, Flag.QU8: DType.UINT8}
_INERT_FLAGS = {
    Flag.VARIABLE_OPERATORS: "variables are always delegated",
    Flag.ENABLE_SUBGRAPH_RESHAPING: "reshaping is on unless disable_subgraph_reshaping is set",
}
# Highest precedence first; a provider comes between the first two, but reads its file from the others.
_CACHE_SOURCES = ("weights_cache", "weight_cache_file_descriptor", "weight_cache_file_path")
_CACHING = (Effect.START_UP, Effect.MEMORY)
_STRUCT = "TfLiteXNNPackDelegateOptions"

OPTIONS = (
    Option(
        "flags",
        Flag,
        int(DEFAULT_FLAGS),
        f"{_STRUCT}.flags",
        "An integer or a list of names. It replaces the default, [qs8, qu8].",
        (Effect.SUPPORT, Effect.NUMERICS, Effect.MEMORY),
        (Where.PREDICTION, Where.NUMPY, Where.LITERT),
        prefixes=("TFLITE_XNNPACK_DELEGATE_FLAG_",),
    ),
    Option(
        "runtime_flags",
        int,
        0,
        f"{_STRUCT}.runtime_flags",
        "Bits for xnn_create_runtime. LiteRT's Python package has no way to pass them.",
        (Effect.SCHEDULING, Effect.NUMERICS),
        minimum=0,
        maximum=2**32 - 1,
    ),
    Option(
        "handle_variable_ops",
        bool,
        False,
        f"{_STRUCT}.handle_variable_ops",
        "Deprecated: variables are delegated whatever its value.",
    ),
    Option(
        "weights_cache",
        str,
        None,
        f"{_STRUCT}.weights_cache",
        "Names a cache of packed weights that the sessions of one process share. "
        "It overrides every other cache option.",
        _CACHING,
        (Where.LITERT,),
    ),
    Option(
        "weights_cache_finalize",
        Literal["soft", "hard"],
        "soft",
        "TfLiteXNNPackDelegateWeightsCacheFinalizeSoft, TfLiteXNNPackDelegateWeightsCacheFinalizeHard",
        "How the first inference closes weights_cache. After soft, a new session may use weights that "
        "are already in it; after hard, no new session may use it.",
        _CACHING,
        (Where.LITERT,),
    ),
    Option(
        "weight_cache_provider",
        str,
        None,
        f"{_STRUCT}.weight_cache_provider",
        "Names a provider that the sessions of one process share. It keeps the descriptor or path that "
        "it is first given, and overrides those of later sessions.",
        _CACHING,
        (Where.LITERT,),
    ),
    Option(
        "weight_cache_file_descriptor",
        int,
        -1,
        f"{_STRUCT}.weight_cache_file_descriptor",
        "An open, writable file to keep packed weights in, for a Session: the workers of commands "
        "inherit no descriptors. It overrides the path; 0 and -1 mean none.",
        _CACHING,
        (Where.LITERT,),
        minimum=-1,
        maximum=2**31 - 1,
    ),
    Option(
        "weight_cache_file_path",
        Path,
        None,
        f"{_STRUCT}.weight_cache_file_path",
        f'The file that keeps packed weights between runs, or "{IN_MEMORY}" to share them within one model.',
        _CACHING,
        (Where.NUMPY, Where.LITERT),
        keywords=(IN_MEMORY,),
    ),
    Option(
        "weight_cache_lock_memory",
        bool,
        False,
        f"{_STRUCT}.weight_cache_lock_memory",
        "Lock the cache file's pages in RAM.",
        (Effect.MEMORY,),
        (Where.LITERT,),
    ),
)


def sweep_axes(options: OptionValues, is_float: bool) -> dict[str, dict[str, Any]]:
    """The given flags without and with force_fp16, for a model that could use it."""
    if not is_float:
        return {}
    flags, fp16 = options["flags"], int(Flag.FORCE_FP16)
    return {"flags": {"fp32": flags & ~fp16, "force_fp16": flags | fp16}}


def cache_sources(options: OptionValues) -> list[str]:
    """The options that name a place for packed weights; the first one wins."""
    return [name for name in _CACHE_SOURCES if options[name] not in (None, "", 0, -1)]


def cache_file(options: OptionValues) -> str | None:
    is_in_force = cache_sources(options)[:1] == ["weight_cache_file_path"]
    return (
        options["weight_cache_file_path"]
        if is_in_force and options["weight_cache_file_path"] != IN_MEMORY
        else None
    )


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    yield from _flag_notices(model, Flag(options["flags"]))
    yield from _cache_notices(options)
    if options["handle_variable_ops"]:
        message = f"handle_variable_ops does nothing upstream: {_INERT_FLAGS[Flag.VARIABLE_OPERATORS]}."
        yield Notice(codes.OPTION_INERT, message)


def _flag_notices(model: Model, flags: Flag) -> Iterator[Notice]:
    tensors = (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors)
    used = {tensor.dtype for tensor in tensors if tensor.quantization}
    for flag, dtype in _QUANTIZED_TYPES.items():
        if flag not in flags and dtype in used:
            name = str(flag.name).lower()
            yield Notice(
                codes.FLAGS_DROP_DEFAULT,
                f"the given flags replace the default and drop {name}, but the model has quantized "
                f"{dtype} tensors. Add {name} to keep their nodes on XNNPACK.",
            )
    for flag, why in _INERT_FLAGS.items():
        if flag in flags:
            yield Notice(
                codes.OPTION_INERT, f"The flag {str(flag.name).lower()} does nothing upstream: {why}."
            )


def _cache_notices(options: OptionValues) -> Iterator[Notice]:
    winner, *overridden = cache_sources(options) or [""]
    if winner == "weights_cache":
        overridden += [
            name for name in ("weight_cache_provider", "weight_cache_lock_memory") if options[name]
        ]
    elif options["weights_cache_finalize"] != "soft":
        yield Notice(codes.OPTION_INERT, "weights_cache_finalize does nothing without weights_cache.")
    for name in overridden:
        yield Notice(codes.OPTION_OVERRIDDEN, f"{name} is ignored: as upstream, {winner} overrides it.")
    if not winner and options["weight_cache_lock_memory"] and not options["weight_cache_provider"]:
        yield Notice(codes.OPTION_INERT, "weight_cache_lock_memory does nothing without a cache file.")
