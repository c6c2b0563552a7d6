"""A phone: a stand-in for `adb`, whose shell is this machine's with a folder for the phone's files."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.board import AWKWARD, script

SERIAL = "9X41SERIAL"

# As adb does, `shell` joins its arguments without quoting them, and a client that loses its phone may exit 0.
_ADB = r"""
export PHONE PATH="$PHONE/bin:$PATH"
[ "$1" = devices ] && { echo "List of devices attached"; cat "$PHONE/devices"; exit; }
[ "$1" = -s ] && grep -qxF "$2	device" "$PHONE/devices" || { echo "adb: device '$2' not found" >&2; exit 1; }
shift 2
if [ "$1" = push ]; then
  echo "$2" >> "$PHONE/pushes"
  [ -e "$PHONE/full" ] && { echo x > "$3"; echo "adb: error: remote No space left on device"; exit 1; }
  [ -e "$PHONE/damage" ] && { echo x > "$3"; exit; }
  exec cp "$2" "$3"
fi
[ "$1" = shell ] || exit 1
shift
case "$*" in *--graph*) [ -e "$PHONE/unplug" ] && { echo "INFO: STARTING!"; exit 0; };; esac
script=$(printf %s "$*" | sed 's|/data/local/tmp|"$PHONE"/tmp|; s| /sys/d| "$PHONE"/sys/d|')
cd / && exec ${PHONE_SHELL:-sh} -c "$script"
"""
_GETPROP = """case $1 in
ro.product.manufacturer) echo Acme;; ro.product.model) cat "$PHONE/model";; ro.soc.model) echo SM1234;;
ro.build.version.release) echo 15;; esac"""
# Each reading takes the next status, and the last one stays.
_DUMPSYS = """[ $1 = battery ] && exec echo "  temperature: 301"
echo "Thermal Status: $(head -n 1 "$PHONE/thermal")"
[ $(wc -l < "$PHONE/thermal") = 1 ] || sed -i 1d "$PHONE/thermal"
echo "Cached temperatures:"; echo "Temperature{mValue=90.0, mType=0, mName=cpu0, mStatus=0}"
echo "Current temperatures from HAL:"; echo "Temperature{mValue=41.5, mType=0, mName=cpu0, mStatus=0}"
echo "Temperature{mValue=100.0, mType=8, mName=soc, mStatus=0}"
"""
_TASKSET = '[ -e "$PHONE/no taskset" ] && exit 1; echo $1 >> "$PHONE/masks"; shift; exec "$@"'


def stand_in_program(path, variant, state):
    source = Path(__file__).with_name("stand_in_benchmark_model.py")
    return script(path, f'exec {shlex.join([sys.executable, str(source), variant, str(state)])} "$@"')


@dataclass
class Phone:
    root: Path
    host: Path  # Where this host has `adb` and the two programs.

    @classmethod
    def make(cls, folder):
        phone = cls(folder / f"phone {AWKWARD}", folder / "host")
        script(phone.host / "adb", f"PHONE={shlex.quote(str(phone.root))}{_ADB}")
        for name, text in (("getprop", _GETPROP), ("dumpsys", _DUMPSYS), ("taskset", _TASKSET)):
            script(phone.root / "bin" / name, text)
        for cores, khz in (("0 1 2 3", 1800000), ("4 5 6", 2400000), ("7", 3000000)):
            policy = f"sys/devices/system/cpu/cpufreq/policy{cores[0]}"
            for name, text in (
                ("related_cpus", cores),
                ("cpuinfo_max_freq", khz),
                ("scaling_governor", "walt"),
            ):
                phone.tell(f"{policy}/{name}", text)
        (phone.root / "tmp").mkdir()
        phone.tell("devices", f"{SERIAL}\tdevice")
        phone.tell("model", "One")
        phone.tell("thermal", 0)
        return phone

    @property
    def folder(self):
        return self.root / "tmp" / "delegatebench"

    def flags(self, variant="classic"):
        program = stand_in_program(self.host / f"{variant} {AWKWARD}", variant, self.root)
        return "--device", "adb", "--device-binary", program

    def tell(self, name, *lines):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("".join(f"{line}\n" for line in lines))

    def logged(self, name):
        return (self.root / name).read_text().splitlines() if (self.root / name).exists() else []

    @property
    def runs(self):
        """The flags of each run of benchmark_model."""
        return [dict(word[2:].split("=", 1) for word in line.split("\t")) for line in self.logged("runs")]
