"""The limits of a gate, and the file that applies them to many models and configs."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from delegatebench.backends.estimate import FIGURES
from delegatebench.config.fields import FilePath, Listed, choose
from delegatebench.config.margins import DEFAULT_RUN_NOISE, FlagValues, Margin, MarginOrOff, Share, Similarity
from delegatebench.config.schema import Count
from delegatebench.model import Op
from delegatebench.runtime.usage import MB
from delegatebench.verify.criteria import MIN_SIMILARITY

# The checks that a baseline brings, which are no limits: each one's aspect, and what fails it.
DEFAULT_CHECKS = {
    "interface": ("interface", "A change that breaks an app which calls the baseline."),
    "outputs_valid": ("outputs", "An output that became NaN, Inf or constant."),
    "outputs_close": ("closeness", "Outputs that are less like the baseline's than `min_similarity`."),
    "later_failure": (
        "placement",
        "A node that the delegate claims and then fails on, or a model that does not compile. "
        "It needs no baseline.",
    ),
}
ACCEPTABLE = (*DEFAULT_CHECKS, "outputs_agree", "max_accuracy_drop")  # What `accept` can waive.
UPPER_BOUND = (
    "upper_bound"  # In `accept`: a limit that only an upper bound meets is inconclusive, and no error.
)
DATA_KEYS = ("data", "labels")
KIB = 1024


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
Allowance = Annotated[float, Field(ge=0)]
Ops = Annotated[tuple[Annotated[str, AfterValidator(_op_name)], ...], Listed]
Accepted = Annotated[
    tuple[Annotated[str, AfterValidator(lambda name: choose(name, (*ACCEPTABLE, UPPER_BOUND)))], ...], Listed
]
Name = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


Family = Literal["placement", "new", "budget", "estimate", "raced", "outputs"]


@dataclass(frozen=True)
class Estimated:
    """The figure of a compiler's estimate that a limit is on, and the limit's unit."""

    figure: str
    unit: str
    per_unit: float = 1


@dataclass(frozen=True)
class Limit:
    """Beside a field of `GateLimits`, it gives the flag, the row in the docs and the place in a report."""

    family: Family  # Which module checks it.
    aspect: str  # What a report says was checked.
    metavar: str | None = "N"  # None: a switch.
    needs_baseline: bool = False
    estimated: Estimated | None = None


def _limit(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


_SHARE, _OPS = Limit("placement", "placement", "P%"), Limit("placement", "placement", "OP,...")
_NEW, _RATE = Limit("new", "placement", needs_baseline=True), Limit("budget", "latency")


def _estimated(figure: str, unit: str, per_unit: float = 1) -> Limit:
    return Limit(
        "estimate", f"estimated {FIGURES[figure].title}", estimated=Estimated(figure, unit, per_unit)
    )


def _margin(family: Family, aspect: str) -> Limit:
    return Limit(family, aspect, "P%|off", needs_baseline=True)


class GateLimits(FlagValues):
    min_coverage: Annotated[Share | None, _SHARE] = _limit("The least share of MACs that is delegated.")
    min_node_coverage: Annotated[Share | None, _SHARE] = _limit("The least share of nodes that is delegated.")
    max_partitions: Annotated[Count | None, Limit("placement", "placement")] = _limit(
        "The most delegated partitions."
    )
    must_delegate: Annotated[Ops, _OPS] = _limit("Every node of these ops is delegated.", ())
    must_not_delegate: Annotated[Ops, _OPS] = _limit("No node of these ops is delegated.", ())
    max_size_mb: Annotated[Budget | None, Limit("budget", "file size")] = _limit("The model file's size.")
    max_latency_ms: Annotated[Budget | None, Limit("budget", "latency")] = _limit("The median inference.")
    min_prefill_tokens_per_s: Annotated[Budget | None, _RATE] = _limit(
        "Of each prefill signature, when full."
    )
    min_decode_tokens_per_s: Annotated[Budget | None, _RATE] = _limit("Of a language model's decode.")
    max_init_ms: Annotated[Budget | None, Limit("budget", "start-up")] = _limit(
        "Loading, delegating and allocating."
    )
    max_memory_mb: Annotated[Budget | None, Limit("budget", "memory")] = _limit(
        "The peak RSS of the process that runs it."
    )
    max_npu_cycles: Annotated[Budget | None, _estimated("cycles", "cycles")] = _limit(
        "The compiler's estimate for one inference."
    )
    max_sram_kib: Annotated[Budget | None, _estimated("sram_bytes", "KiB of SRAM", KIB)] = _limit(
        "The compiler's estimate of the SRAM in use."
    )
    max_spill_mb: Annotated[Allowance | None, _estimated("spill_bytes", "MB of spill", MB)] = _limit(
        "The compiler's estimate of what the NPU spills to DDR. It may be 0."
    )
    max_arena_kib: Annotated[Budget | None, _estimated("arena_bytes", "KiB of arena", KIB)] = _limit(
        "The smallest arena in which TFLite Micro loads the model, on this host."
    )
    outputs_agree: Annotated[bool, Limit("outputs", "agreement", None)] = _limit(
        "The outputs agree with the reference.", False
    )
    max_new_undelegated: Annotated[Count | None, _NEW] = _limit(
        "Nodes left behind that the baseline did not leave. 0, without a coverage limit."
    )
    max_new_partitions: Annotated[Count | None, _NEW] = _limit(
        "Partitions beyond the baseline's. 0, without max_partitions."
    )
    max_slowdown: Annotated[MarginOrOff | None, _margin("raced", "latency")] = _limit(
        "Against the baseline, or off. 5%, where both sides can be measured."
    )
    max_startup_slowdown: Annotated[MarginOrOff | None, _margin("raced", "start-up")] = _limit(
        "Init and the first inference against the baseline, or off. 50%, and at least 10 ms."
    )
    max_memory_growth: Annotated[MarginOrOff | None, _margin("raced", "memory")] = _limit(
        "Peak RSS against the baseline, or off. 10%, and at least 5 MB."
    )
    max_accuracy_drop: Annotated[MarginOrOff | None, _margin("outputs", "accuracy")] = _limit(
        "Points of top-1 against the baseline, or off. 1%, with labelled data."
    )
    min_similarity: Annotated[Similarity | None, Limit("outputs", "closeness", "S", needs_baseline=True)] = (
        _limit(f"Of each output to the baseline's. {MIN_SIMILARITY:g} with data; without, see the criteria.")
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
        values = ((name, getattr(self, name)) for name in LIMITS)
        return [name for name, value in values if value not in (None, (), "off") and value is not False]

    def of_family(self, family: Family) -> list[str]:
        return [name for name in self.in_force if LIMITS[name].family == family]

    def as_written(self) -> dict[str, object]:
        """The limits in force, in a form that reads back the same."""
        values = self.to_dict()
        for name in (*(name for name, limit in LIMITS.items() if limit.metavar == "P%|off"), "run_noise"):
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
        """The limits in force that mean nothing without a baseline."""
        return [name for name in self.in_force if LIMITS[name].needs_baseline]

    @property
    def raced(self) -> list[str]:
        """The limits that time both sides. `max_slowdown: off` turns off the others' defaults too."""
        off = ("off", None) if self.max_slowdown == "off" else ("off",)
        return [name for name in limits_of("raced") if getattr(self, name) not in off]


LIMITS = {
    name: limit
    for name, field in GateLimits.model_fields.items()
    for limit in field.metadata
    if isinstance(limit, Limit)
}


def limits_of(family: Family) -> list[str]:
    return [name for name, limit in LIMITS.items() if limit.family == family]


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
