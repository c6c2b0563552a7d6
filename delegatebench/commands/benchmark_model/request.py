"""From upstream's flags to a config, or to the reason why this host cannot honour them."""

from delegatebench import codes
from delegatebench.backends.registry import backend_names, get_backend, ranked_backends
from delegatebench.config.schema import Config
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineUnavailableError, UsageError
from delegatebench.notices import Notice
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.upstream.benchmark_flags import FLAGS, SWITCHES, CommandLine, Support
from delegatebench.upstream.claims import DEFAULT_SWITCH, host_backend_of
from delegatebench.upstream.flag_conversion import import_flags

_CHOICES = {
    "op_profiling_output_mode": ("stdout", "csv"),
    "gpu-precision": ("auto", "fp16", "fp32"),
    "gpu_wait_type": ("passive", "active", "do_not_wait"),
}


def pointer_to_coverage(reason: str, flags: CommandLine, backend: str) -> EngineUnavailableError:
    is_predicted = backend in backend_names() and not get_backend(backend).observed_only
    config = f" --config {backend}" if is_predicted else ""
    return EngineUnavailableError(
        f"{reason} `delegatebench coverage {flags['graph'] or 'MODEL'}{config}` predicts placement "
        "without the hardware, `run --device` measures on it, and `import-log` reads its log."
    )


def runnable_config(flags: CommandLine, allow_library: bool) -> tuple[Config, list[Notice]]:
    """Nothing that would change the result is ignored, unless upstream ignores it too."""
    _check_delegates(flags)
    for name in flags.changed:
        if FLAGS[name].support is Support.REFUSED:
            raise UsageError(f"{flags.spelled(name)} is not supported. {FLAGS[name].note}. Remove the flag.")
    for name, choices in _CHOICES.items():
        if (
            name in flags.changed
            and flags[name] not in choices
            and _switch_for(name) in (None, *flags.delegates)
        ):
            wanted = f"{', '.join(choices[:-1])} or {choices[-1]}"
            raise UsageError(f"{flags.spelled(name)} is not supported. Use {wanted}.")
    if not flags["graph"]:
        raise UsageError("name the model with --graph=MODEL.")
    imported = import_flags(flags, backend=host_backend_of(flags.delegates[0]) if flags.delegates else None)
    notices = [Notice(codes.FLAG_IGNORED, note) for note in imported.notes]
    for name in flags.changed:
        owner = _switch_for(name)
        if owner and owner not in flags.delegates:
            notices.append(
                Notice(codes.FLAG_IGNORED, f"As upstream, --{name} does nothing without --{owner}.")
            )
        elif owner and owner != flags.delegates[0]:
            raise UsageError(f"{flags.spelled(name)} is not supported after another delegate. Remove it.")
    if reason := why_unavailable(REAL_ENGINE, imported.config, allow_library):
        raise reason
    config = imported.config
    if "cpu_fallback" in config.options:  # We judge --require_full_delegation, so that it can name the nodes.
        config = config.model_copy(update={"options": config.options | {"cpu_fallback": True}})
    return config, notices


def _switch_for(name: str) -> str | None:
    prefixed = (each.upstream for each in ranked_backends() if each.upstream.flag_prefix)
    return next((each.switches[0] for each in prefixed if name.startswith(each.flag_prefix)), None)


def _check_delegates(flags: CommandLine) -> None:
    for name in flags.delegates:
        title, backend = SWITCHES[name], host_backend_of(name)
        if FLAGS[name].support is Support.NO_DELEGATE:
            raise pointer_to_coverage(
                f"{flags.spelled(name)}: this host has no {title} delegate.", flags, backend
            )
        is_optional = get_backend(backend).upstream.is_optional
        if is_optional and (reason := why_unavailable(REAL_ENGINE, Config(backend=backend))):
            raise pointer_to_coverage(f"{flags.spelled(name)}: {reason}", flags, backend)
    if flags.delegates[1:] not in ([], [DEFAULT_SWITCH]):
        order = " then ".join(f"--{name}" for name in flags.delegates)
        advice = f"Name one delegate, and after it at most --{DEFAULT_SWITCH}."
        raise UsageError(f"{order} is not supported. {advice}")
