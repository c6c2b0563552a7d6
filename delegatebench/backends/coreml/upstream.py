"""Core ML in upstream's flags, settings and logs."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.upstream import Upstream, Values

_LIMITS = ("max_delegated_partitions", "min_nodes_per_partition")
_TABLE = "coreml_settings"


def _read(version: object) -> Values:
    """Any version but 2 means the newest. Flags and settings, unlike the C API, default to every device."""
    return {"options.coreml_version": 2 if version == 2 else 3, "options.enabled_devices": "all"}


def _write_flags(flags: Values, options: OptionValues) -> None:
    flags["coreml_version"] = options["coreml_version"]


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    if not has_table:
        notes.append(f"Upstream's Core ML plugin crashes on settings without a {_TABLE} block.")
    return _read(fields.pop(f"{_TABLE}.coreml_version", 0))


UPSTREAM = Upstream(
    rank=8,
    aliases=("core-ml",),
    switches=("use_coreml",),
    flags={name: f"partitioning.{name}" for name in _LIMITS},
    write_flags=_write_flags,
    read_flags=lambda flags, notes: _read(flags.pop("coreml_version", 0)),
    flags_note="adb does not reach Apple devices. Give these flags to upstream's iOS benchmark app.",
    delegate="CORE_ML",
    tables=(_TABLE,),
    fields={f"{_TABLE}.{name}": f"partitioning.{name}" for name in _LIMITS},
    read_settings=_read_settings,
    log_names=("coreml",),
    kernel="TfLiteCoreMlDelegate",
)
