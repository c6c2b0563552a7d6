"""A delegate library in upstream's flags and settings."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.upstream import Upstream, Values
from delegatebench.errors import UsageError

_PATH, _SETTINGS = "external_delegate_path", "stable_delegate_settings_file"


def _write_flags(flags: Values, options: OptionValues) -> None:
    if _SETTINGS in flags:
        flags.pop(_PATH, None)  # Upstream would apply two delegates.
        return
    if _PATH not in flags:
        raise UsageError("the config names no delegate. Set options.library or options.settings_file.")
    pairs = [
        f"{key}:{str(value).lower() if isinstance(value, bool) else value}"
        for key, value in options["library_options"].items()
    ]
    if kept := [pair for pair in pairs if pair.count(":") == 1 and ";" not in pair]:
        flags["external_delegate_options"] = ";".join(kept)


def _read_flags(flags: Values, notes: list[str]) -> Values:
    if next((name for name in flags if name in (_PATH, _SETTINGS)), None) != _PATH:
        return {}
    options = {}
    for item in filter(None, flags.pop("external_delegate_options", "").split(";")):
        key, *values = item.removesuffix(":").split(":")
        if len(values) == 1:
            options[key] = values[0]
        else:
            notes.append(
                f'"{item}" in --external_delegate_options is not KEY:VALUE. As upstream, it is skipped.'
            )
    return {"options.library_options": options}


UPSTREAM = Upstream(
    rank=90,
    switches=(_PATH, _SETTINGS),
    flags={_PATH: "options.library", _SETTINGS: "options.settings_file"},
    flag_prefix="external_delegate_",
    write_flags=_write_flags,
    read_flags=_read_flags,
    delegate="",
    fields={"stable_delegate_loader_settings.delegate_path": "options.library"},
)
