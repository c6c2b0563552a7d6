"""From upstream's flags to a config, or to the reason why this host cannot honour them."""

from delegatebench.backends.registry import backend_names
from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineUnavailableError, UsageError
from delegatebench.notices import Notice
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.upstream.benchmark_flags import DELEGATE_FLAGS, FLAGS, CommandLine, Support
from delegatebench.upstream.flag_conversion import import_flags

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
        raise reason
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
