"""From upstream's flags to a config and inputs, or to the reason why this host cannot honour them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from delegatebench.backends.registry import backend_names
from delegatebench.bench.engine_choice import REAL_ENGINE
from delegatebench.bench.inputs import Workload, make_workload
from delegatebench.config.benchmark_flags import DELEGATE_FLAGS, FLAGS, CommandLine, Support
from delegatebench.config.flag_conversion import import_flags
from delegatebench.config.schema import Config, InputSpec
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineUnavailableError, InputError, UsageError
from delegatebench.model import Array, DType, Model, Tensor
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice

_HALF = (-0.5, 0.5)
# Upstream's. A type that it gives no range, such as int16, is all zeros.
_RANGES: dict[DType, tuple[float, float]] = {
    **dict.fromkeys((DType.FLOAT32, DType.FLOAT64, DType.COMPLEX64), _HALF),
    **dict.fromkeys((DType.INT32, DType.INT64, DType.UINT32, DType.UINT64), (0, 99)),
    DType.UINT8: (0, 254),
    DType.INT8: (-127, 127),
}
_FIXED_RANGES = {DType.FLOAT16: _HALF, DType.BFLOAT16: _HALF, DType.BOOL: (0, 1)}  # Whatever the flags say.
# A delegate's own flags start with these.
_PREFIXES = {
    "xnnpack_": "use_xnnpack",
    "ynnpack_": "use_ynnpack",
    "gpu_": "use_gpu",
    "external_delegate_": "external_delegate_path",
}


def pointer_to_coverage(reason: str, flags: CommandLine, backend: str) -> EngineUnavailableError:
    config = f" --config {backend}" * (backend in backend_names() and backend not in ("gpu", "external"))
    return EngineUnavailableError(
        f"{reason} `delegatebench coverage {flags['graph'] or 'MODEL'}{config}` predicts placement "
        "without the hardware, and `import-log` reads a device's own log."
    )


def runnable_config(flags: CommandLine, allow_library: bool) -> tuple[Config, list[Notice]]:
    """Nothing that would change the result is ignored, unless upstream ignores it too."""
    _check_delegates(flags)
    for name in flags.changed:
        if FLAGS[name].support is Support.REFUSED:
            raise UsageError(f"{flags.spelled(name)} is not supported. {FLAGS[name].note}. Remove the flag.")
    mode = flags["op_profiling_output_mode"]
    if mode not in ("stdout", "csv"):
        raise UsageError(f"--op_profiling_output_mode={mode} is not supported. Use stdout or csv.")
    if flags["use_gpu"] and flags["gpu_wait_type"] not in ("", "passive", "active", "do_not_wait"):
        wanted = FLAGS["gpu_wait_type"].note
        raise UsageError(f"{flags.spelled('gpu_wait_type')} is not supported. Use {wanted}.")
    if not flags["graph"]:
        raise UsageError("name the model with --graph=MODEL.")
    imported = import_flags(flags, backend="gpu" if flags["use_gpu"] else None)
    notices = [Notice("flag_ignored", note) for note in imported.notes]
    for name in flags.changed:
        owner = next((owner for prefix, owner in _PREFIXES.items() if name.startswith(prefix)), None)
        if owner and owner not in flags.delegates:
            notices.append(Notice("flag_ignored", f"As upstream, --{name} does nothing without --{owner}."))
        elif owner and owner != flags.delegates[0]:
            raise UsageError(f"{flags.spelled(name)} is not supported after another delegate. Remove it.")
    if reason := why_unavailable(REAL_ENGINE, imported.config, allow_library):
        raise EngineUnavailableError(reason)
    return imported.config, notices


def _check_delegates(flags: CommandLine) -> None:
    for name in flags.delegates:
        title, backend = DELEGATE_FLAGS[name]
        if FLAGS[name].support is Support.NO_DELEGATE:
            raise pointer_to_coverage(
                f"{flags.spelled(name)}: this host has no {title} delegate.", flags, backend
            )
        if backend == "ynnpack" and (reason := why_unavailable(REAL_ENGINE, Config(backend=backend))):
            raise pointer_to_coverage(f"{flags.spelled(name)}: {reason}", flags, backend)
    if flags.delegates[1:] not in ([], ["use_xnnpack"]):
        order = " then ".join(f"--{name}" for name in flags.delegates)
        raise UsageError(f"{order} is not supported. Name one delegate, and after it at most --use_xnnpack.")


def upstream_workload(model: Model, config: Config) -> Workload:
    """The flags describe inputs by position, whatever they call them."""
    if config.signature is None and len(model.signatures) > 1:
        keys = ", ".join(signature.key for signature in model.signatures)
        raise UsageError(f"the model has several signatures: {keys}. Choose one with --signature_to_run_for.")
    entry = Entry.of(model, config.signature)
    tensors, layers = entry.subgraph.inputs, list(config.inputs.items())
    if layers and len(layers) != len(tensors):
        names = ",".join(tensor.name for tensor in tensors)
        raise InputError(f"--input_layer needs every input, in order: {names}. It has {len(layers)}.")
    specs, notices = {}, []
    for position, tensor in enumerate(tensors):
        name, spec = layers[position] if layers else (tensor.name, InputSpec())
        if name != tensor.name:
            notices.append(
                Notice("input_name", f'Input {position} is "{tensor.name}"; the flags say "{name}".')
            )
        key = str(position) if entry.input_position(str(position)) == position else tensor.name
        specs[key] = _spec(tensor, spec)
    workload = make_workload(model, config.model_copy(update={"inputs": specs}))
    inputs = [
        _strings(Path(spec.file), value) if spec.file and tensor.dtype is DType.STRING else value
        for tensor, spec, value in zip(tensors, specs.values(), workload.inputs, strict=True)
    ]
    return replace(workload, inputs=inputs, notices=(*notices, *workload.notices))


def _spec(tensor: Tensor, given: InputSpec) -> InputSpec:
    if tensor.dtype is DType.STRING:
        return InputSpec(file=given.file)
    if given.shape is not None and len(given.shape) != tensor.rank:
        raise InputError(
            f'--input_layer_shape gives {list(given.shape)} for "{tensor.name}", of rank {tensor.rank}.'
        )
    span = _FIXED_RANGES.get(tensor.dtype) or given.range or _RANGES.get(tensor.dtype, (0, 0))
    return given if given.file else given.model_copy(update={"range": span})


def _strings(path: Path, filled: Array) -> Array:
    """A raw file has a NUL after each string; a .pb file is one string."""
    if path.suffix in (".pb", ".npy", ".npz") or not filled.size:
        return filled
    strings = filled.flat[0].removesuffix(b"\0").split(b"\0")
    if len(strings) != filled.size:
        raise InputError(
            f"{path} has {len(strings)} NUL-separated strings, and the input takes {filled.size}."
        )
    return np.array(strings, dtype=object).reshape(filled.shape)
