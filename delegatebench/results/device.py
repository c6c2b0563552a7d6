"""The board or phone that a measurement was taken on. It holds no host name and no serial number."""

from typing import Literal

from delegatebench.records import Record

DEVICE_ENGINE = "device"  # Of a measurement by upstream's benchmark_model, imported or run by us.


class Thermal(Record):
    status: int | None = None  # 0 is unthrottled. Android's goes up to 6, and a board's to 1.
    temperature_c: float | None = None  # Of the hottest CPU sensor, where the device tells them apart.


class Device(Record):
    kind: Literal[
        "ssh", "adb", "log"
    ]  # With log, the figures were imported, and `model` is the user's label.
    model: str | None = None
    soc: str | None = None
    os: str | None = None
    governor: str | None = None  # Of the cores that ran it.
    pinned_cores: tuple[int, ...] | None = None  # None: it could run on any.
    before: Thermal | None = None  # The timing.
    after: Thermal | None = None

    @property
    def thermal_statuses(self) -> set[int]:
        return {each.status for each in (self.before, self.after) if each and each.status is not None}
