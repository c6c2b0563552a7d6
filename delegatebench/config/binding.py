"""A config applied to one model: its entry, its inputs' settings and the shapes that follow."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol
from weakref import WeakValueDictionary

from delegatebench.analysis.carried import CarriedTensor
from delegatebench.analysis.llm.convention import LanguageModel, Stage, stage_of, window_notices
from delegatebench.analysis.llm.parts import parts_of
from delegatebench.analysis.llm.placeholders import at_real_sizes, placeholder_notices
from delegatebench.analysis.node_labels import NodeLabels
from delegatebench.analysis.prepare import Prepared, prepare
from delegatebench.config.schema import Config, InputSpec
from delegatebench.errors import ConfigError, UsageError
from delegatebench.model import Array, Model, Node, Shape, Tensor
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice

# For as long as one binding holds it, those of other backends get the same.
_PREPARED: WeakValueDictionary[Hashable, Prepared] = WeakValueDictionary()


class Data(Protocol):
    """The user's samples, each as the model's inputs."""

    def __len__(self) -> int: ...

    def stored(self, index: int) -> list[Array]: ...


@dataclass(frozen=True, eq=False)
class Binding:
    """A model under a config. `inputs.values.bind` makes one that has read the config's input files."""

    model: Model  # As in the file, but with real sizes in place of a language model's placeholders.
    config: Config
    _: KW_ONLY
    given: Mapping[int, Array] = field(default_factory=dict)  # By position; other inputs are generated.
    notices: tuple[Notice, ...] = ()  # On how those were read.
    data: Data | None = None  # With it, no input is generated.

    def __post_init__(self) -> None:
        """The API's callers pass both, and a path or a name in their place is an easy slip."""
        if not (isinstance(self.model, Model) and isinstance(self.config, Config)):
            given = f"{type(self.model).__name__} and {type(self.config).__name__}"
            raise UsageError(f"pass the results of load_model and load_config, in that order; got {given}.")
        self.model.source.check_intact()
        model, context = at_real_sizes(self.model, self.config.context)
        if model is not self.model:  # With its context in the config, an edited copy gets the same sizes.
            object.__setattr__(self, "model", model)
            object.__setattr__(self, "config", self.config.model_copy(update={"context": context}))

    def at_signature(self, key: str | None) -> "Binding":
        """Input settings and node indices belong to one signature, so another starts without them."""
        if Entry.of(self.model, key).subgraph is self.entry.subgraph:
            return self
        values: dict[str, Any] = self.config.to_dict() | {"signature": key, "inputs": {}}
        values["partitioning"]["exclude_nodes"] = ()
        return Binding(self.model, Config.model_validate(values))

    @cached_property
    def entry(self) -> Entry:
        return Entry.of(self.model, self.config.signature)

    @cached_property
    def stage(self) -> Stage | None:
        """If this is a language model's prefill or decode signature, at the shapes in the file."""
        return None if self.resized_inputs else stage_of(self.model, self.entry)

    @cached_property
    def language_model(self) -> LanguageModel:
        """With the signatures for this one's context, if it has several. The error says why it is none."""
        own = self.config.signature is not None and self.stage
        return LanguageModel.of(self.model, own.context if own else self.config.context)

    @property
    def carried(self) -> tuple[CarriedTensor, ...]:
        """What one call hands to the next: a language model's KV cache."""
        return self.stage.caches if self.stage else ()

    @cached_property
    def node_labels(self) -> NodeLabels:
        """The parts of a language model."""
        return parts_of(self.model, self.stage) if self.stage else {}

    @property
    def reachable_nodes(self) -> Iterator[Node]:
        return (
            node for graph in self.model.reachable_from(self.entry.subgraph.index) for node in graph.nodes
        )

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
    def open_inputs(self) -> dict[int, Tensor]:
        """By position, those with an open axis beside the batch, for which no shape or file is given."""
        sized = {n for n, spec in self.input_specs.items() if spec.shape is not None or spec.file}
        return {
            position: tensor
            for position, tensor in enumerate(self.entry.subgraph.inputs)
            if position not in sized and tensor.has_open_axis
        }

    @property
    def input_shapes(self) -> list[Shape]:
        return [
            self.resized_inputs.get(n, tensor.shape) for n, tensor in enumerate(self.entry.subgraph.inputs)
        ]

    @cached_property
    def input_tensors(self) -> list[Tensor]:
        """With the shapes that they run at."""
        declared = zip(self.entry.subgraph.inputs, self.input_shapes, strict=True)
        return [replace(tensor, shape=shape) for tensor, shape in declared]

    @cached_property
    def prepared(self) -> Prepared:
        window = tuple(window_notices(self.stage)) if self.stage else ()
        entry, resized = self.entry.subgraph.index, self.resized_inputs
        key = self.model, entry, tuple((n, tuple(shape)) for n, shape in resized.items()), window
        if (shared := _PREPARED.get(key)) is None:
            prepared = prepare(self.model, entry, resized)
            notices = (*prepared.notices, *placeholder_notices(self.model), *window)
            shared = _PREPARED[key] = replace(prepared, notices=notices)
        return shared
