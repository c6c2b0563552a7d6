"""What the command line changes in every config that a command loads."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.config.input_flags import with_input_flags
from delegatebench.config.loader import load_config, parse_setting, with_values
from delegatebench.config.schema import Config, Sampling
from delegatebench.files import refuse_to_overwrite
from delegatebench.model import Model

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config | None


@dataclass(frozen=True)
class Overrides:
    """Values stay text until the config's schema reads them, so a flag and a key take the same spellings."""

    settings: Sequence[str] = ()  # KEY=VALUE, from --set.
    values: Mapping[str, object] = field(
        default_factory=dict
    )  # From flags named after a key, such as --runs.
    files: Sequence[str] = ()
    shapes: Sequence[str] = ()
    ranges: Sequence[str] = ()
    writes: Sequence[Path] = ()  # The command's output files, which no config may read.

    def config(self, source: ConfigSource) -> Config:
        """The config with the flags over it, except those that name inputs."""
        config = load_config(DEFAULT_DELEGATE if source is None else source).here()
        if self.settings:
            config = with_values(config, dict(map(parse_setting, self.settings)), "--set")
        for name, value in self.values.items():
            keys = ("benchmark", name) if name in Sampling.model_fields else (name,)
            config = with_values(config, {keys: value}, _flag(name))
        refuse_to_overwrite(self.writes, config.files)
        return config

    def for_model(self, config: Config, model: Model) -> Config:
        """--input, --shape and --range beat the file's values for the same input, whatever it calls it."""
        return with_input_flags(config, model, files=self.files, shapes=self.shapes, ranges=self.ranges)

    @property
    def given_flags(self) -> list[str]:
        lists = {"set": self.settings, **self.values, "input": self.files, "shape": self.shapes}
        return [_flag(name) for name, value in (lists | {"range": self.ranges}).items() if value]


NO_OVERRIDES = Overrides()


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
