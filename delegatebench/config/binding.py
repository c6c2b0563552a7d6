"""A config applied to one model: its entry, its inputs' settings and the shapes that follow."""

from dataclasses import dataclass
from functools import cached_property

from delegatebench.analysis.prepare import Prepared, prepare
from delegatebench.config.schema import Config, InputSpec
from delegatebench.errors import ConfigError, UsageError
from delegatebench.model import Model, Shape
from delegatebench.model.entry import Entry


@dataclass(frozen=True)
class Binding:
    model: Model  # As in the file.
    config: Config

    def __post_init__(self) -> None:
        """The API's callers pass both, and a path or a name in their place is an easy slip."""
        if not (isinstance(self.model, Model) and isinstance(self.config, Config)):
            given = f"{type(self.model).__name__} and {type(self.config).__name__}"
            raise UsageError(f"pass the results of load_model and load_config, in that order; got {given}.")

    def __reduce__(self) -> tuple[type["Binding"], tuple[Model, Config]]:
        """What is cached here holds views of the file, so a worker derives it again."""
        return Binding, (self.model, self.config)

    @cached_property
    def entry(self) -> Entry:
        return Entry.of(self.model, self.config.signature)

    @cached_property
    def input_specs(self) -> dict[int, InputSpec]:
        """By input position."""
        names: dict[int, str] = {}
        for name in self.config.inputs:
            if (other := names.setdefault(self.entry.input_position(name), name)) != name:
                raise ConfigError(f'"{other}" and "{name}" are the same input. Use one name for it.')
        return {position: self.config.inputs[name] for position, name in names.items()}

    @cached_property
    def resized_inputs(self) -> dict[int, Shape]:
        inputs = self.entry.subgraph.inputs
        return {
            position: spec.shape
            for position, spec in self.input_specs.items()
            if spec.shape is not None and spec.shape != inputs[position].shape
        }

    @property
    def input_shapes(self) -> list[Shape]:
        return [
            self.resized_inputs.get(n, tensor.shape) for n, tensor in enumerate(self.entry.subgraph.inputs)
        ]

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self.model, self.entry.subgraph.index, self.resized_inputs)
