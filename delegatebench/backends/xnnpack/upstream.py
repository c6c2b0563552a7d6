"""XNNPACK in upstream's flags, settings and logs."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.upstream import Upstream, Values

from .options import DEFAULT_FLAGS, Flag


def _write_flags(flags: Values, options: OptionValues) -> None:
    if options["flags"] & Flag.FORCE_FP16:
        flags["xnnpack_force_fp16"] = True


def _read_flags(flags: Values, notes: list[str]) -> Values:
    is_forced = flags.pop("xnnpack_force_fp16", False)
    return {"options.flags": int(DEFAULT_FLAGS | Flag.FORCE_FP16)} if is_forced else {}


def _read_settings(fields: Values, has_table: bool, notes: list[str]) -> Values:
    bits = fields.pop("xnnpack_settings.flags", int(DEFAULT_FLAGS))
    if isinstance(bits, str):  # The enum's name for them, such as ..._FLAG_QS8_QU8.
        bits = sum(int(flag) for flag in Flag if f"_{flag.name}" in bits)
    if bits & DEFAULT_FLAGS != DEFAULT_FLAGS:
        notes.append("Flags replace the default qs8 and qu8." if bits else "Zero flags mean the default.")
    return {"options.flags": bits or None}


UPSTREAM = Upstream(
    rank=1,
    switches=("use_xnnpack",),
    flags={f"xnnpack_{name}": f"options.{name}" for name in ("weight_cache_file_path", "runtime_flags")},
    flag_prefix="xnnpack_",
    write_flags=_write_flags,
    read_flags=_read_flags,
    delegate="XNNPACK",
    tables=("xnnpack_settings",),
    fields={"xnnpack_settings.num_threads": "threads"},
    read_settings=_read_settings,
    log_names=("xnnpack",),
    kernel="TfLiteXNNPackDelegate",
    announcement="Created TensorFlow Lite XNNPACK delegate for CPU",
)
