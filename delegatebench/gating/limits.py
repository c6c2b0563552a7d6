"""The limits of a gate, and the file that applies them to many models and configs."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from delegatebench.config.fields import FilePath, Listed, choose
from delegatebench.config.margins import DEFAULT_RUN_NOISE, FlagValues, Margin, MarginOrOff, Share
from delegatebench.config.schema import Count
from delegatebench.model import Op

ACCEPTABLE = (
    "interface",
    "outputs_valid",
    "outputs_agree",
    "outputs_close",
    "max_accuracy_drop",
    "later_failure",
)  # Default checks that `accept` can waive.
UPPER_BOUND = (
    "upper_bound"  # In `accept`: a limit that only an upper bound meets is inconclusive, and no error.
)
ESTIMATED_LIMITS = ("max_npu_cycles", "max_sram_kib")
DATA_KEYS = ("data", "labels")
RACED_LIMITS = ("max_slowdown", "max_startup_slowdown", "max_memory_growth")
_MARGINS = (*RACED_LIMITS, "max_accuracy_drop")


def _op_name(name: str) -> str:
    """A builtin however it is spelled; anything else is a custom op's code."""
    try:
        return choose(name, Op.__members__)
    except ValueError:
        return name


def _one_or_many(value: object) -> object:
    """A path may hold a comma."""
    return [value] if isinstance(value, str) else value


Budget = Annotated[float, Field(gt=0)]
Ops = Annotated[tuple[Annotated[str, AfterValidator(_op_name)], ...], Listed]
Accepted = Annotated[
    tuple[Annotated[str, AfterValidator(lambda name: choose(name, (*ACCEPTABLE, UPPER_BOUND)))], ...], Listed
]
Name = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class GateLimits(FlagValues):
    min_coverage: Share | None = Field(None, description="The least share of MACs that is delegated.")
    min_node_coverage: Share | None = Field(None, description="The least share of nodes that is delegated.")
    max_partitions: Count | None = Field(None, description="The most delegated partitions.")
    must_delegate: Ops = Field((), description="Every node of these ops is delegated.")
    must_not_delegate: Ops = Field((), description="No node of these ops is delegated.")
    max_size_mb: Budget | None = Field(None, description="The model file's size.")
    max_latency_ms: Budget | None = Field(None, description="The median inference.")
    min_prefill_tokens_per_s: Budget | None = Field(None, description="Of each prefill signature, when full.")
    min_decode_tokens_per_s: Budget | None = Field(None, description="Of a language model's decode.")
    max_init_ms: Budget | None = Field(None, description="Loading, delegating and allocating.")
    max_memory_mb: Budget | None = Field(None, description="The peak RSS of the process that runs it.")
    max_npu_cycles: Budget | None = Field(None, description="The compiler's estimate for one inference.")
    max_sram_kib: Budget | None = Field(None, description="The compiler's estimate of the SRAM in use.")
    outputs_agree: bool = Field(False, description="The outputs agree with the reference.")
    max_new_undelegated: Count | None = Field(
        None, description="Nodes left behind that the baseline did not leave. 0, without a coverage limit."
    )
    max_new_partitions: Count | None = Field(
        None, description="Partitions beyond the baseline's. 0, without max_partitions."
    )
    max_slowdown: MarginOrOff | None = Field(
        None, description="Against the baseline, or off. 5%, where both sides can be measured."
    )
    max_startup_slowdown: MarginOrOff | None = Field(
        None,
        description="Init and the first inference against the baseline, or off. 50%, and at least 10 ms.",
    )
    max_memory_growth: MarginOrOff | None = Field(
        None, description="Peak RSS against the baseline, or off. 10%, and at least 5 MB."
    )
    max_accuracy_drop: MarginOrOff | None = Field(
        None, description="Points of top-1 against the baseline, or off. 1%, with labelled data."
    )
    data: FilePath | None = Field(None, description="Samples: an .npy, an .npz or a folder.")
    labels: FilePath | None = Field(None, description="Their classes, as .npy, text or CSV.")
    accept: Accepted = Field(
        (),
        description=f"Default checks that may fail: {', '.join(ACCEPTABLE)}. "
        f"With {UPPER_BOUND}, a limit that only an upper bound meets is inconclusive, and no error.",
    )
    run_noise: Margin = Field(
        DEFAULT_RUN_NOISE, description="How far two runs that were not interleaved may differ by chance."
    )

    def over(self, defaults: "GateLimits") -> "GateLimits":
        """These limits, and those of `defaults` where these say nothing."""
        values = {
            name: getattr(source, name)
            for source in (defaults, self)
            for name in source.model_fields_set & GateLimits.model_fields.keys()
        }
        if self.data:  # The defaults' labels belong to the defaults' data.
            values["labels"] = self.labels
        return GateLimits.model_construct(**values)

    @property
    def in_force(self) -> list[str]:
        names = (name for name in GateLimits.model_fields if name not in ("run_noise", "accept", *DATA_KEYS))
        values = ((name, getattr(self, name)) for name in names)
        return [name for name, value in values if value not in (None, (), "off") and value is not False]

    def as_written(self) -> dict[str, object]:
        """Those in force, in a form that reads back the same."""
        values = self.to_dict()
        for name in (*_MARGINS, "run_noise"):
            if isinstance(values[name], float):
                values[name] = f"{values[name] * 100:g}%"
        names = [*self.in_force, *DATA_KEYS]
        if self.accept:
            names.append("accept")
        if self.run_noise != DEFAULT_RUN_NOISE:
            names.append("run_noise")
        return {name: values[name] for name in names if values[name] is not None}

    @property
    def relative(self) -> list[str]:
        """Those in force that mean nothing without a baseline."""
        return [name for name in self.in_force if name.startswith("max_new_") or name in _MARGINS]

    @property
    def raced(self) -> list[str]:
        """Those that run both sides. `max_slowdown: off` turns off the others' defaults too."""
        off = ("off", None) if self.max_slowdown == "off" else ("off",)
        return [name for name in RACED_LIMITS if getattr(self, name) not in off]


class Gate(GateLimits):
    models: Annotated[tuple[Name, ...], BeforeValidator(_one_or_many, str | list[str])] = Field(
        (), description="Models or saved results. A pattern may use * and **."
    )
    configs: Annotated[tuple[Name, ...], Listed] = Field(
        (), description="YAML files or backends' names. The default is xnnpack."
    )


class GateFile(Gate):
    """What stands at the top is the default for each of `gates`."""

    baseline: Name | None = Field(None, description="A saved result, a model, a directory or git:REF.")
    strict: bool = Field(False, description="Fail on an inconclusive check.")
    gates: tuple[Gate, ...] = Field((), description="Without it, the top level is the only gate.")

    @classmethod
    def unknown_key(cls, key: str) -> str:
        if key.lower() == "backend":
            return "this is a config, not a gate file. Give it as: gate MODEL --config FILE."
        return super().unknown_key(key)
