"""How hot a device is, and whether it has slowed down for that."""

import re

from delegatebench.results.device import Thermal
from delegatebench.targets.devices.shell import Shell

_ANDROID = "dumpsys thermalservice; dumpsys battery"
_LINUX = "; ".join(
    [
        "exec 2>/dev/null",
        'for zone in /sys/class/thermal/thermal_zone*; do echo "zone=$(cat "$zone/temp")"; done',
        "for each in /sys/class/thermal/cooling_device*; "
        'do echo "cooling=$(cat "$each/type") $(cat "$each/cur_state")"; done',
        "vcgencmd get_throttled",
    ]
)
_CPU_SENSOR = "0"
_PI_IS_SLOWED = 0b1110  # Now: capped, throttled, or at its soft limit. The higher bits are about the past.


def read_thermal(shell: Shell, is_android: bool) -> Thermal:
    return of_android(shell.run(_ANDROID).text) if is_android else of_linux(shell.run(_LINUX).text)


def of_android(text: str) -> Thermal:
    status = re.search(r"Thermal Status: (\d)", text)
    current = text.partition("Current temperatures from HAL")[2]  # The list before it is a stale cache.
    sensors = re.findall(r"\bTemperature\{mValue=(-?\d{1,3}(?:\.\d{1,9})?), mType=(-?\d{1,2}),", current)
    cpus = [float(value) for value, kind in sensors if kind == _CPU_SENSOR]
    battery = [
        int(tenths) / 10 for tenths in re.findall(r"^\s*temperature: (-?\d{1,4})$", text, re.MULTILINE)
    ]
    return Thermal(status=int(status[1]) if status else None, temperature_c=_hottest(cpus or battery))


def of_linux(text: str) -> Thermal:
    zones = [int(value) / 1000 for value in re.findall(r"^zone=(-?\d{1,6})$", text, re.MULTILINE)]
    brakes = re.findall(r"^cooling=(?:\S*cpufreq\S*|Processor) (\d{1,9})$", text, re.MULTILINE)
    states = [int(state) for state in brakes]
    states += (int(bits, 16) & _PI_IS_SLOWED for bits in re.findall(r"throttled=0x([0-9a-f]{1,8})", text))
    return Thermal(status=int(any(states)) if states else None, temperature_c=_hottest(zones))


def _hottest(readings: list[float]) -> float | None:
    return round(max(readings), 1) if readings else None
