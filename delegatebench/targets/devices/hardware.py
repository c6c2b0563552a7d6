"""What a device is, and which of its cores to use. Everything here only reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from delegatebench.errors import UsageError
from delegatebench.targets.devices.shell import Shell
from delegatebench.targets.host import linux_cpu_name

BIG, ALL = "big", "all"
_MOST_CORES = 1024
_POLICIES = "/sys/devices/system/cpu/cpufreq/policy*"
_PROPERTIES = (
    "ro.product.manufacturer",
    "ro.product.model",
    "ro.soc.manufacturer",
    "ro.soc.model",
    "ro.board.platform",
    "ro.build.version.release",
)
# /proc/cpuinfo may hold a serial number, which stays on the device.
_SCRIPT = "; ".join(
    [
        "exec 2>/dev/null",
        'echo "machine=$(uname -m)"',
        'echo "kernel=$(uname -sr)"',
        "boards='/proc/device-tree/model /sys/class/dmi/id/product_name'",
        "echo \"board=$(cat $boards | tr '\\000' '\\n' | head -n 1)\"",
        "echo \"chip=$(cat /proc/device-tree/compatible | tr '\\000' '\\n' | tail -n 1)\"",
        f'for name in {" ".join(_PROPERTIES)}; do echo "$name=$(getprop $name)"; done',
        f'for policy in {_POLICIES}; do cd "$policy" && '
        'echo "policy=$(cat cpuinfo_max_freq);$(cat scaling_governor);$(cat related_cpus)"; done',
        "grep -E '^(processor|model name|Hardware|Model|CPU implementer|CPU part)' /proc/cpuinfo",
    ]
)
_POLICY = re.compile(r"^policy=(\d{0,12});([\w-]{0,40});((?:\d{1,3} ?){1,1024})$", re.MULTILINE)


@dataclass(frozen=True)
class Core:
    max_khz: int
    governor: str


@dataclass(frozen=True)
class Hardware:
    machine: str
    cpu: str
    core_count: int
    os: str
    model: str | None
    soc: str | None
    is_android: bool
    cores: Mapping[int, Core]  # Those that say how fast they are.

    @property
    def big_cores(self) -> tuple[int, ...]:
        """All but the slowest kind. There are none where all are alike."""
        speeds = {number: core.max_khz for number, core in self.cores.items() if core.max_khz}
        return tuple(sorted(number for number, khz in speeds.items() if khz > min(speeds.values())))

    def governor(self, numbers: tuple[int, ...]) -> str | None:
        used = (core.governor for number, core in self.cores.items() if number in numbers or not numbers)
        return ", ".join(dict.fromkeys(filter(None, used))) or None


def read_hardware(shell: Shell) -> Hardware:
    text = shell.run(_SCRIPT).text
    facts = {name: value.strip()[:200] for name, value in re.findall(r"^([\w.]+)=(.*)", text, re.MULTILINE)}

    def joined(*names: str) -> str | None:
        return " ".join(filter(None, map(facts.get, names))) or None

    cores = {
        int(number): Core(int(khz or 0), governor)
        for khz, governor, numbers in _POLICY.findall(text)
        for number in numbers.split()
    }
    machine, online = facts.get("machine", ""), len(re.findall(r"^processor\s*:", text, re.MULTILINE))
    if release := facts.get("ro.build.version.release"):
        model = joined("ro.product.manufacturer", "ro.product.model")
        soc = joined("ro.soc.manufacturer", "ro.soc.model") or joined("ro.board.platform")
        # A phone turns cores off as it likes, so /proc/cpuinfo does not always list the same.
        return Hardware(
            machine, f"{model}, {soc}", len(cores) or online, f"Android {release}", model, soc, True, cores
        )
    cpu = linux_cpu_name(text, machine)[:500]
    return Hardware(
        machine, cpu, online, facts.get("kernel", ""), joined("board"), joined("chip") or cpu, False, cores
    )


def parse_cores(text: str) -> str | tuple[int, ...]:
    """BIG, ALL, or the cores of a list such as 4-6,7."""
    if (word := text.strip().lower()) in (BIG, ALL):
        return word
    spans = [re.fullmatch(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*", item) for item in word.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span]
    if len(ranges) < len(spans) or not all(each and each[-1] < _MOST_CORES for each in ranges):
        raise UsageError(f'--device-cores is "{text}". Use {BIG}, {ALL}, or numbers such as 4-7 or 0,2.')
    return tuple(sorted({number for each in ranges for number in each}))
