"""The result types. Their JSON is the public contract: an unknown figure is null."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import model_validator

from delegatebench import codes, errors
from delegatebench.config.schema import Config
from delegatebench.engines.engine import CacheReport, ProfileRow
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.records import Record
from delegatebench.results.device import DEVICE_ENGINE, Device
from delegatebench.results.interface import SignatureInfo, interface_of
from delegatebench.results.memory import MemorySplit


class Failure(Record):
    code: str
    message: str

    @classmethod
    def of(cls, error: errors.DelegateBenchError) -> Self:
        return cls(code=error.code, message=str(error))

    def to_error(self) -> errors.DelegateBenchError:
        return errors.error_type(self.code)(self.message)


class ModelInfo(Record):
    path: str
    sha256: str | None = None
    size_bytes: int | None = None
    interface: tuple[SignatureInfo, ...] | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        model = model.as_stored
        return cls(
            path=model.source.label,
            sha256=model.source.sha256,
            size_bytes=model.source.size,
            interface=interface_of(model),
        )


class Latency(Record):
    median: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    std: float | None = None
    p90: float | None = None
    p99: float | None = None


class Agreement(Record):
    reference: str = "numpy"
    ok: bool
    # The one that decided.
    rule: Literal["reference", "end_to_end", "node_by_node", "all_nan", "predicted_failure"] | None = None
    tolerance: str = "not recorded"
    difference: str = "not recorded"  # End to end, in words, for the output that is furthest off.
    max_abs_error: float | None = None  # In that output's stored values.
    detail: str | None = None  # What the node-by-node check found.
    calls: int = 1  # A model with state is checked over several in a row.
    call: int = 1  # The one that is described: the first that failed, or else the furthest off.

    @property
    def is_predicted(self) -> bool:
        """Our emulation agreed, and the delegate is predicted not to."""
        return self.rule == "predicted_failure"

    @property
    def verb(self) -> str:
        if self.is_predicted:
            return "is predicted to fail"
        return "agrees" if self.ok else "cannot be compared" if self.rule == "all_nan" else "disagrees"

    @property
    def when(self) -> str:
        if self.calls == 1:
            return ""
        return f" over {self.calls} calls" if self.ok else f" on call {self.call} of {self.calls}"

    @property
    def summary(self) -> str:
        return "; ".join(filter(None, [self.difference + self.when, self.detail]))


class OutputHealth(Record):
    """What one output held, over all the inferences that were looked at."""

    name: str
    nan: float  # The share of its values.
    inf: float
    constant: float | None  # Its one value, if it had no other.
    varies: bool  # By more than rounding could explain.
    follows_input: bool | None = None  # False: other inputs gave the very same values. None: not known.
    is_probed: bool = False  # It was given other inputs until it changed, or until they ran out.
    is_discrete: bool  # Indices, counts and detections, which may rightly stay the same on generated inputs.


class Measurement(Record):
    engine: str
    emulated: bool = False  # Our kernels stood in for a delegate: the time is not the delegate's.
    runtime: str | None = None
    device: Device | None = None  # None: this host.
    adapter: str | None = None  # The GPU or the delegate library that really ran.
    placement: Plan | None = None
    init_ms: float | None = None
    first_ms: float | None = None
    peak_rss_mb: float | None = None  # Of the whole worker process.
    idle_rss_mb: float | None = None  # The same, before the model was loaded.
    memory: MemorySplit | None = None
    runs: int | None = None
    latency_ms: Latency | None = None
    tokens_per_s: float | None = None  # Of a language model's signature: its length, over the median.
    samples_ms: tuple[float, ...] = ()
    agreement: Agreement | None = None
    outputs: tuple[OutputHealth, ...] | None = None
    profile: tuple[ProfileRow, ...] | None = None
    cache: CacheReport | None = None
    error: Failure | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, values: Any) -> Any:
        """In 0.1.0 `device` was a text: the label of an imported log, or else the adapter."""
        if not isinstance(values, dict) or not isinstance(name := values.get("device"), str):
            return values
        if values.get("engine") == DEVICE_ENGINE:
            return values | {"device": Device(kind="log", model=name)}
        return values | {"device": None, "adapter": name}


class Offer(Record):
    """A `fix` command, and what its result is predicted to have."""

    command: str
    macs: float | None
    partitions: int


class Result(Record):
    """One model under one config."""

    model: ModelInfo
    config: dict[str, Any]
    signature: str | None = None  # The key of the one that this is about, named or not.
    placement: Plan | None = None
    fix_command: str | None = None  # The offer's.
    offer: Offer | None = None
    measurements: tuple[Measurement, ...] = ()
    error: Failure | None = None

    @classmethod
    def failed(cls, model: ModelInfo, config: Config, error: errors.DelegateBenchError) -> Self:
        return cls(model=model, config=config.to_dict(), error=Failure.of(error))

    def with_offer(self, offer: Offer | None) -> Self:
        return self.model_copy(update={"offer": offer, "fix_command": offer.command}) if offer else self

    @property
    def backend(self) -> str:
        return str(self.config.get("backend", ""))

    @property
    def signature_key(self) -> str | None:
        """A device's log has it only in the config."""
        return self.signature or self.config.get("signature")

    @property
    def signature_label(self) -> str | None:
        """The key, where the model has other signatures to tell it from."""
        return self.signature if len(self.model.interface or ()) > 1 else None

    @property
    def subject(self) -> str:
        return f"{self.model.path} ({self.signature_label})" if self.signature_label else self.model.path

    @property
    def placement_warnings(self) -> tuple[Notice, ...]:
        return self.placement.warnings if self.placement else ()

    @property
    def headline(self) -> Measurement | None:
        """The real engine's, where one was tried."""
        return min(self.measurements, key=lambda measurement: measurement.engine == "numpy", default=None)

    @property
    def failures(self) -> list[Failure]:
        return [failure for failure in (self.error, *(m.error for m in self.measurements)) if failure]


class Envelope(Record):
    """What every command's JSON starts with. `command` selects the view that renders it."""

    schema_version: Literal[1] = 1
    command: str = "run"

    @property
    def pages(self) -> Sequence["Envelope"]:
        """What the views show of it, in order."""
        return (self,)

    @property
    def failures(self) -> list[Failure]:
        return []

    @property
    def is_only_a_failure(self) -> bool:
        """Whether its table would say nothing but the error."""
        return False

    @property
    def exit_status(self) -> int:
        return max((failure.to_error().exit_status for failure in self.failures), default=0)

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0."""
        return not self.exit_status

    def __bool__(self) -> bool:
        """So that `assert gate(...)` can fail."""
        return self.ok

    @property
    def problems(self) -> list[str]:
        """Why it is not ok."""
        return [failure.message for failure in self.failures]

    def render(self, format: str = "table") -> str:
        from delegatebench.reports.formats import render

        return render(self, format)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        """Short, since pytest cuts an assertion's message."""
        verdict = "ok" if self.ok else f"failed: {'; '.join(self.problems)}"
        return f"<{self.command} {verdict}>"


class Report(Envelope):
    results: tuple[Result, ...]
    environment: dict[str, Any] = {}  # noqa: RUF012
    warnings: tuple[Notice, ...] = ()

    @staticmethod
    def joined(reports: Sequence["Report"], skipped: Iterable[Notice]) -> "Report":
        """Reports on one signature each, as one whose warnings say whose they are."""
        labelled = (
            Notice(notice.code, f"{report.results[0].signature}: {notice.message}")
            for report in reports
            for notice in report.warnings
        )
        results = tuple(result for report in reports for result in report.results)
        return Report(results=results, environment=reports[0].environment, warnings=(*labelled, *skipped))

    @property
    def is_only_a_failure(self) -> bool:
        if self.command not in ("run", "diff") or not self.failures:
            return False
        return all(not r.placement and all(m.error for m in r.measurements) for r in self.results)

    @property
    def failures(self) -> list[Failure]:
        return [failure for result in self.results for failure in result.failures]


class PerSignature(Envelope):
    """A report on one signature. Of several, the worst stands at the top, and holds the others."""

    other_signatures: tuple[Self, ...] = ()
    skipped_signatures: tuple[Notice, ...] = ()

    @classmethod
    def gather(cls, pages: Sequence[Self], skipped: Iterable[Notice] = ()) -> Self:
        worst_first = sorted(pages, key=lambda page: -page.exit_status)
        return cls(
            **dict(worst_first[0])
            | {"other_signatures": worst_first[1:], "skipped_signatures": tuple(skipped)}
        )

    @property
    def pages(self) -> Sequence[Self]:
        return (self, *self.other_signatures)


def skipped_signature(key: str | None, why: object) -> Notice:
    return Notice(codes.SIGNATURE_SKIPPED, f'Skipped signature "{key}": {why}')


def distinct(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple(dict.fromkeys(notices))
