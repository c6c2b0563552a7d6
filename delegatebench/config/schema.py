"""The resolved config."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from delegatebench.backends.backend import Backend
from delegatebench.backends.policy import Limits
from delegatebench.backends.registry import backend_names, get_backend, ranked_backends
from delegatebench.config.fields import (
    FilePath,
    Integer,
    Listed,
    Section,
    choose,
    is_bare_name,
    key_error,
    listed,
    rebased,
)
from delegatebench.config.option_schema import options_schema
from delegatebench.model import Op
from delegatebench.runtime.jobs import MAX_RUNS

MAX_THREADS = 256
MAX_SECONDS = 86_400


def _backend_name(value: object) -> str:
    try:
        return choose(value, backend_names())
    except ValueError:  # Only now is it worth importing every backend.
        aliases = {alias: each.name for each in ranked_backends() for alias in each.upstream.aliases}
        return aliases[choose(value, [*backend_names(), *aliases])]


def _op_name(name: str) -> str:
    """A builtin in any letter case; anything else is a custom op's code, checked against the model."""
    return name.upper() if name.upper() in Op.__members__ else name


def _shape(value: object) -> object:
    return listed(
        re.sub(r"(?<=\d)\s*[x\u00d7]\s*(?=[-\d])", ",", value).strip("()")
        if isinstance(value, str)
        else value
    )


def _pair(value: object) -> object:
    if isinstance(items := listed(value), list) and len(items) != 2:
        raise ValueError("it should be the lowest and the highest value, such as 0,255")
    return items


Count = Annotated[Integer, Field(ge=0, lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
OpNames = Annotated[tuple[Annotated[str, AfterValidator(_op_name)], ...], Listed]
PerChannel = Annotated[tuple[float, ...], Listed, Field(min_length=1, max_length=4)]
Resize = Literal["stretch", "crop", "pad"]


class Partitioning(Section):
    max_delegated_partitions: Count | None = Field(None, description="Keep this many, largest first.")
    min_nodes_per_partition: Count | None = Field(None, description="Drop partitions with fewer nodes.")
    exclude_ops: OpNames = Field((), description="What if these ops were not delegated?")
    exclude_nodes: Annotated[tuple[Count, ...], Listed] = Field((), description="The same, by node index.")

    @property
    def limits(self) -> Limits:
        return Limits(self.max_delegated_partitions, self.min_nodes_per_partition)


class Sampling(Section):
    runs: Integer = Field(50, ge=1, le=MAX_RUNS, description="Time at least this many runs.")
    warmup: Integer = Field(1, ge=0, le=MAX_RUNS, description="Untimed runs after the first inference.")
    min_secs: Seconds | None = Field(
        None,
        description="Time for at least this long. Unset, it is 1, but a local run stops from 0.25 on "
        "once its median has settled.",
    )
    max_secs: Seconds = Field(150.0, description="Start no further run after this long.")
    seed: Integer = Field(0, ge=0, description="Seeds the generated inputs.")

    @property
    def least_secs(self) -> float:
        return 1.0 if self.min_secs is None else self.min_secs


class InputSpec(Section):
    shape: Annotated[tuple[Count, ...], BeforeValidator(_shape)] | None = Field(
        None, description="Resize it."
    )
    range: Annotated[tuple[float, float], BeforeValidator(_pair)] | None = Field(
        None, description="Lowest and highest value."
    )
    file: FilePath | None = Field(None, description="Read it from .npy, .npz, an image, a WAV or raw bytes.")
    resize: Annotated[Resize, BeforeValidator(lambda name: choose(name, get_args(Resize)))] | None = Field(
        None, description="How an image gets the input's size. With crop, a long WAV is cut."
    )
    mean: PerChannel | None = Field(None, description="A pixel of 0..255 becomes (pixel - mean) / std.")
    std: PerChannel | None = Field(None, description="Like mean, one value or one for each channel.")
    sample_rate: Integer | None = Field(None, ge=1, description="Refuse a WAV that has another, in Hz.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise key_error(f"the range {list(self.range)} is reversed. Put the lowest value first.", "range")
        if self.std and min(self.std) <= 0:
            raise key_error(f"std is {list(self.std)}, and each value must be above 0.", "std")
        return self


class Config(Section):
    backend: Annotated[str, BeforeValidator(_backend_name)] = Field(description="The delegate to apply.")
    threads: Integer = Field(1, ge=1, le=MAX_THREADS, description="For every engine.")
    signature: str | None = Field(None, description="A signature's key, or all.")
    context: Integer | None = Field(
        None,
        ge=2,
        description="The tokens that a language model's cache holds, where its export leaves that open.",
    )
    options: dict[str, Any] = Field({}, validate_default=True, description="The delegate's own options.")
    partitioning: Partitioning = Field(default_factory=Partitioning, validate_default=True)
    fallback: Annotated[Literal["xnnpack", "cpu"], BeforeValidator(_backend_name)] = Field(
        "xnnpack", description="Who is offered the rest. For cpu and xnnpack the default is cpu."
    )
    benchmark: Sampling = Field(default_factory=Sampling)
    inputs: dict[Annotated[str, BeforeValidator(lambda name: str(name))], InputSpec] = Field(
        {}, description="By a signature's input, a tensor's name or a position."
    )

    _folder: str = PrivateAttr(default_factory=os.getcwd)  # Where its relative paths start.

    @property
    def delegate(self) -> Backend:
        return get_backend(self.backend)

    @property
    def files(self) -> list[str]:
        """Every path that it names."""
        options = (self.options[option.name] for option in self.delegate.options if option.type is Path)
        return [path for path in (*(spec.file for spec in self.inputs.values()), *options) if path]

    def here(self) -> "Config":
        """The same files, although the program has changed its directory since it loaded the config."""
        return self if self._folder == os.getcwd() else Config.model_validate(self.seen_from(Path()))

    def seen_from(self, folder: Path) -> dict[str, Any]:
        """Its changed values, with relative paths that start at `folder`."""
        values = self.changed_values()
        for spec in values.get("inputs", {}).values():
            if spec.get("file"):
                spec["file"] = rebased(spec["file"], self._folder, folder)
        for option in self.delegate.changed_options(self.options):
            if option.type is Path and (path := self.options[option.name]) and path not in option.keywords:
                is_for_loader = option.is_library and is_bare_name(path)
                values["options"][option.name] = (
                    path if is_for_loader else rebased(path, self._folder, folder)
                )
        return values

    @classmethod
    def complete(cls, values: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"fallback": get_backend(_backend_name(values.get("backend"))).fallback, **values}
        except ValueError:  # The field's own validation says what is wrong.
            return values

    @field_validator("options")
    @classmethod
    def _resolve_options(cls, options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "backend" not in info.data:
            return options
        return options_schema(info.data["backend"]).model_validate(options, context=info.context).to_dict()

    @field_validator("partitioning")
    @classmethod
    def _resolve_limits(cls, partitioning: Partitioning, info: ValidationInfo) -> Partitioning:
        if "backend" not in info.data:
            return partitioning
        defaults = get_backend(info.data["backend"]).policy.default_limits
        return Partitioning(
            max_delegated_partitions=partitioning.max_delegated_partitions or defaults.max_partitions,
            min_nodes_per_partition=partitioning.min_nodes_per_partition or defaults.min_nodes,
            exclude_ops=partitioning.exclude_ops,
            exclude_nodes=partitioning.exclude_nodes,
        )

    def changed_values(self) -> dict[str, Any]:
        """The smallest mapping that loads as this config."""
        defaults = Config.model_validate({"backend": self.backend}).to_dict()
        return {"backend": self.backend, **_difference(self.to_dict(), defaults)}


def _difference(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _difference(value, defaults.get(key) or {}) if isinstance(value, dict) else value
        for key, value in values.items()
        if value != defaults.get(key)
    }
