"""`config check`: a config or a gate file, validated and with every default filled in."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from delegatebench.config.document import Document
from delegatebench.config.fields import canonical_key
from delegatebench.config.overrides import Overrides
from delegatebench.errors import ConfigError
from delegatebench.gating.limits import GateFile, GateLimits
from delegatebench.gating.suite import open_suite
from delegatebench.model.loader import split_member


@dataclass(frozen=True)
class Checked:
    values: dict[str, Any]
    notes: tuple[str, ...] = ()


def check_file(source: str, overrides: Overrides, baseline: str | None) -> Checked:
    if _is_gate_file(source):
        return _check_gates(source, overrides, baseline)
    config = overrides.config(source)
    for name, spec in config.inputs.items():
        if spec.file and not os.path.isfile(spec.file):
            raise ConfigError(f"{source}: inputs.{name}.file is {spec.file}, which is not a file.")
    changed = config.delegate.changed_options(config.options)
    notes = [
        f"options.{option.name} {'acts only on the device' if option.changes else 'does nothing upstream'}."
        for option in changed
        if option.device_only
    ]
    return Checked(config.to_dict(), tuple(notes))


def _is_gate_file(source: str) -> bool:
    if not source.lower().endswith((".yaml", ".yml")):
        return False
    data = Document.read(Path(source)).data
    keys = set(map(canonical_key, data)) if isinstance(data, dict) else set()
    return "backend" not in keys and bool(keys & GateFile.model_fields.keys())


def _check_gates(source: str, overrides: Overrides, baseline: str | None) -> Checked:
    """As `gate` opens it, so patterns are expanded and each config is loaded."""
    suite = open_suite(source, (), overrides, GateLimits(), baseline, strict=False)
    gates = [
        {
            "models": case.path,
            "configs": case.config_name,
            **case.limits.as_written(),
        }
        for case in suite.cases
    ]
    files = dict.fromkeys(split_member(case.path)[0] for case in suite.cases)
    notes = tuple(f"{path} is not there yet." for path in files if not os.path.exists(path))
    return Checked({"baseline": suite.baseline, "strict": suite.strict, "gates": gates}, notes)
