"""The plugin in upstream's flags and logs. Settings JSON has no place for it."""

from delegatebench.backends.upstream import Upstream, Values

from .options import PLUGIN_OPTIONS

_SWITCH = "use_npu"
_BY_FLAG = {option.upstream.removeprefix("--"): option for option in PLUGIN_OPTIONS}


def _read_flags(flags: Values, notes: list[str]) -> Values:
    if _SWITCH in flags and not flags.keys() & _BY_FLAG.keys():
        notes.append(
            f"--{_SWITCH} loads the plugin for whichever NPU the device has. It was read as Qualcomm's."
        )
    return {}


UPSTREAM = Upstream(
    rank=20,
    aliases=("qnn",),
    switches=(_SWITCH,),
    flags={flag: f"options.{option.name}" for flag, option in _BY_FLAG.items()},
    new_flags={_SWITCH: False, **{flag: option.default for flag, option in _BY_FLAG.items()}},
    read_flags=_read_flags,
    flags_note="These flags are for the benchmark_model of litert/tools, with Qualcomm's plugin and SDK.",
    # Its two libraries. TfLiteQnnDelegate is another product, with other rules.
    log_names=("dispatchqualcomm", "compilerpluginqualcomm"),
)
