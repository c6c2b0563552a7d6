"""The text of a benchmark_model or benchmark_litert_model log, of any version, as the runs in it.

A log without either is read as an app's, for its placement alone.
"""

import re
from typing import Any

from delegatebench.engines.litert import gpu_log
from delegatebench.errors import InputError
from delegatebench.results.device_log import APP, TIMED, LoggedDelegate, LoggedRun
from delegatebench.upstream.benchmark_flags import FLAGS, SWITCHES
from delegatebench.upstream.claims import DEFAULT_SWITCH, backend_of
from delegatebench.upstream.device_log.app import model_loads
from delegatebench.upstream.device_log.delegation import REPLACING, Delegation
from delegatebench.upstream.device_log.failures import NO_HEXAGON, Failures, is_failure
from delegatebench.upstream.device_log.logcat import messages
from delegatebench.upstream.device_log.names import CLASSIC_GPU
from delegatebench.upstream.device_log.op_profile import OpProfile

MAX_LOGGED_RUNS = 1000

_NUMBER = r"\d{1,20}(?:\.\d{1,20})?(?:e[+-]?\d{1,2})?"
_ANY = r"[\w.+-]{1,30}"  # Also the nan of a phase without runs.
_PHASE_START = "Running benchmark for"
_PHASE = re.compile(r"(?<!\): )\bcount=(\d{1,12})(?!\S)")
_STATISTIC = re.compile(rf"\b(first|curr|min|max|avg|std|p5|median|p95)=({_NUMBER})(?![\w.+-])")
_PARAMETER = re.compile(r" ?: \[(.*)\]$")
_SUMMARIES = (
    re.compile(
        rf"Inference timings in us: Init: (?P<init_ms>{_ANY}), First inference: (?P<first_ms>{_ANY}), "
        rf"Warmup \(avg\): (?P<warmup_mean_ms>{_ANY}), Inference \(avg\): (?P<mean_ms>{_ANY})"
    ),
    re.compile(
        rf"Average inference timings in us: Warmup: (?P<warmup_mean_ms>{_ANY}), Init: (?P<init_ms>{_ANY}), "
        rf"(?:no stats|Inference): (?P<mean_ms>{_ANY})"
    ),
)
# Each group is a figure of the run, already in its unit. The last ones are benchmark_litert_model's.
_FIGURES = tuple(
    re.compile(pattern.replace("#", _NUMBER))
    for pattern in (
        r"The input model file size \(MB\): (?P<model_size_mb>#)",
        r"Initialized session in (?P<init_ms>#) ?ms",
        r"\(MB\): init=(?P<init_footprint_mib>-?#) overall=(?P<overall_footprint_mib>-?#)",
        r"via periodic monitoring: (?P<peak_memory_mib>#)",
        r"Model initialization: ++(?P<init_ms>#) ms",
        r"(?:Warmup \(first\)|First inference): ++(?P<first_ms>#) ms",
        r"Warmup \(avg\): ++(?P<warmup_mean_ms>#) ms",
        r"Inference \(avg\): ++(?P<mean_ms>#) ms(?: \((?P<runs>\d{1,12}) runs\))?",
        *(rf"Inference \({name}\): ++(?P<{name}_ms>#) ms" for name in ("min", "max", "median", "p5", "p95")),
        r"Inference \(std\): ++(?P<std_ms>#)",
        r"Init footprint: ++(?P<init_footprint_mib>-?#) MB",
        r"Overall footprint: ++(?P<overall_footprint_mib>-?#) MB",
        r"Peak memory: ++(?P<peak_memory_mib>#) MB",
    )
)
_MODEL = re.compile(r"(?:Loaded model|Loading model from:|^(?:INFO: )?Model:) ++(.+)")
_SIGNATURE = re.compile(r"(?:Signature name|Using signature): ++([^<].*)")
_LITERT_TOOL = re.compile(r"BENCHMARK RESULTS|Model initialization:|benchmark_litert_model\.\w+:")
_NOT_LOADED = re.compile(r"\b(\w{1,20})(?: CPU)? accelerator could not be loaded and registered:? ?(.*)")
# A run prints these once and in this order, so one that comes out of order begins another run.
_MILESTONES = tuple(
    re.compile(pattern)
    for pattern in (
        r"Running TensorFlow Lite benchmark with args",
        r"STARTING!",
        r"Log parameter values verbosely",
        r"Min num runs: \[|Num runs: \[",
        r"Graph: \[",
        r"Loaded model |Loading model from: ",
        r"Initialized session in",
        r"nference timings in us: |Model initialization: ",
    )
)
_LOADED, _INITIALIZED, _SUMMARIZED = range(len(_MILESTONES) - 3, len(_MILESTONES))
_REQUESTS = {FLAGS[switch].label.lower(): backend_of(switch) for switch in SWITCHES}


def parse_log(text: str) -> list[LoggedRun]:
    """In the order that they began. It takes time linear in the text, and raises only InputError."""
    runs: list[_Run] = []
    current: dict[str | None, _Run] = {}
    for process, line in messages(text):
        run = current.get(process)
        if run and run.profile.read_row(line):
            continue
        milestone = next((n for n, pattern in enumerate(_MILESTONES) if pattern.search(line)), None)
        if run is None or run.is_over_at(line, milestone):
            run = current[process] = _Run()
        if not run.is_benchmark and (milestone not in (None, _LOADED) or _PHASE_START in line):
            run.is_benchmark = True
            runs.append(run)
        run.read(line, milestone)
        _check_count(max(len(runs), len(current)))
    if not (found := [run.finished() for run in runs] or _app_runs(text)):
        raise InputError(
            'found no run of benchmark_model, whose log has a line like "Inference timings in us", '
            'and no app\'s line like "Replacing 3 out of 5 node(s) with delegate", nor its exception. '
            "Apps log to logcat: adb logcat -d -s tflite litert libc AndroidRuntime."
        )
    return found


def _app_runs(text: str) -> list[LoggedRun]:
    """A model that was loaded again in the same way counts once."""
    runs: dict[str, LoggedRun] = {}
    for count, lines in enumerate(model_loads(messages(text))):
        _check_count(count)
        run = _Run()
        for line in lines:
            run.read(line, None)
        logged = run.of_an_app()
        if logged.failure or any(each.has_counts or each.refusals for each in logged.delegates):
            runs.setdefault(logged.model_dump_json(), logged)
    return list(runs.values())


def _check_count(runs: int) -> None:
    if runs > MAX_LOGGED_RUNS:
        raise InputError(f"the log is past the limit of {MAX_LOGGED_RUNS:,} runs. Split it.")


def _milliseconds(microseconds: str) -> float:
    return round(float(microseconds) / 1000, 9)


class _Run:
    def __init__(self) -> None:
        self.is_benchmark = False  # Any app that uses LiteRT logs some of the same lines.
        self._reached: list[int] = []
        self._facts: dict[str, Any] = {}
        self._requested: dict[str, None] = {}
        self._not_loaded: dict[str, str] = {}
        self._is_verbose = False
        self._phases: list[dict[str, float]] = []
        self._delegation, self.profile = Delegation(), OpProfile()
        self._failures = Failures()

    def is_over_at(self, line: str, milestone: int | None) -> bool:
        if milestone is None:
            has_timed = len(self._phases) > 1 or _SUMMARIZED in self._reached
            return has_timed and _PHASE_START in line
        return bool(self._reached) and milestone <= self._reached[-1]

    def read(self, line: str, milestone: int | None) -> None:
        if milestone is not None:
            self._reached.append(milestone)
        self.profile.read_heading(line)
        # benchmark_model names what it was asked for, so only an app's Hexagon needs that line.
        if self._delegation.has_failed_at(line) or (NO_HEXAGON in line and not self.is_benchmark):
            self._failures.note_unprepared(line)
        is_delegation = self._delegation.read(line)
        if milestone is not None or REPLACING.search(line):
            self._failures.note_progress()
        if is_failure(line):
            self._failures.read(line)
        elif found := _PHASE.search(line):
            self._read_phase(int(found[1]), line)
        elif line.endswith("]") and (found := _PARAMETER.search(line)):
            self._read_parameter(line[: found.start()].lower(), found[1])
        elif found := _SUMMARIES[0].search(line) or _SUMMARIES[1].search(line):
            times = {key: text for key, text in found.groupdict().items() if re.fullmatch(_NUMBER, text)}
            self._learn(**{key: _milliseconds(text) for key, text in times.items()})
        elif found := next(filter(None, (pattern.search(line) for pattern in _FIGURES)), None):
            self._learn(**{key: float(text) for key, text in found.groupdict().items() if text})
        elif found := _MODEL.search(line):
            self._learn(graph=found[1])
        elif found := _SIGNATURE.search(line):
            self._learn(signature=found[1])
        elif found := _NOT_LOADED.search(line):
            self._not_loaded.setdefault(found[1], found[2].strip(". "))
        elif "Selected adapter: " in line and (adapter := gpu_log.adapter(line)):
            self._learn(adapter=adapter.name, is_software_adapter=adapter.is_software)
        elif not is_delegation:
            self._failures.read(line)
        if _LITERT_TOOL.search(line):
            self._learn(tool="benchmark_litert_model")

    def finished(self) -> LoggedRun:
        facts = self._facts | self._from_phases()
        if not facts.get("runs", 1) or self._failures.has_failed or "mean_ms" not in facts:
            facts = {key: value for key, value in facts.items() if key not in TIMED}
            facts["failure"] = self._failure()
        if not facts.get("warmup_mean_ms"):  # Without a warm-up, the tool prints 0 for a first inference.
            facts = {key: value for key, value in facts.items() if key not in ("first_ms", "warmup_mean_ms")}
        gpu = self._delegation.gpu(is_litert_tool="tool" in facts)
        profile = self.profile.rows(facts.get("mean_ms"))
        return LoggedRun(
            **facts,
            requested=tuple(gpu if name == CLASSIC_GPU.backend else name for name in self._requested),
            not_loaded=self._not_loaded,
            opengl_fallback=self._failures.opengl_fallback,
            delegates=self._delegates(gpu, announces_all="tool" not in facts),
            shows_initialization={_LOADED, _INITIALIZED} <= {*self._reached} and "tool" not in facts,
            profile=profile,
            profile_missing_ms=self.profile.missing_ms(profile),
            has_summary=_SUMMARIZED in self._reached,
        )

    def of_an_app(self) -> LoggedRun:
        """A crash counts only in a process that has a delegate, since logcat has every process's."""
        has_failed = self._failures.has_failed
        if has_failed or self._failures.has_crashed:
            has_failed |= self._delegation.assume_applied()
        else:
            self._delegation.note_idle()
        return LoggedRun(
            tool=APP,
            not_loaded=self._not_loaded,
            opengl_fallback=self._failures.opengl_fallback,
            delegates=self._delegates(self._delegation.gpu(is_litert_tool=False), announces_all=False),
            failure=self._failure(is_app=True) if has_failed else None,
        )

    def _delegates(self, gpu: str, *, announces_all: bool) -> tuple[LoggedDelegate, ...]:
        """When one fails, the runtime takes back those before it too."""
        found = self._delegation.delegates(gpu, self._facts.get("library"), announces_all=announces_all)
        undone = {"is_undone": True} if self._failures.is_unprepared else {}
        return tuple(each.model_copy(update=undone) for each in found)

    def _from_phases(self) -> dict[str, float]:
        """They are in microseconds, so finer than the newer tool's summary. A lone one may be either."""
        warmup, timed = [*self._phases, None, None][:2]
        if warmup and not timed and "mean_ms" in self._facts:
            is_timed = abs(warmup.get("mean_ms", -1) - self._facts["mean_ms"]) <= 0.005
            warmup, timed = (None, warmup) if is_timed else (warmup, None)
        facts = {key: value for key, value in (timed or {}).items() if key != "first_ms"}
        if warmup and "mean_ms" in warmup:
            facts |= {"first_ms": warmup["first_ms"], "warmup_mean_ms": warmup["mean_ms"]}
        return facts

    def _failure(self, *, is_app: bool = False) -> str:
        if logged := self._failures.explained(
            leaves_gpu_nodes=self._delegation.leaves_gpu_nodes, is_app=is_app
        ):
            return logged
        if _SUMMARIZED in self._reached:
            return "the log has no timed inference. Run it again without --dry_run."
        return "the log ends before its timings. Save all of it."

    def _read_phase(self, runs: int, line: str) -> None:
        ms = {name: _milliseconds(text) for name, text in _STATISTIC.findall(line)}
        if "curr" in ms and (runs == 1 or "(all same)" in line):
            ms |= dict.fromkeys(("first", "min", "max", "avg", "median"), ms["curr"])
        elif runs and not {"first", "avg", "std"} <= ms.keys():  # Cut short, or another program's.
            return
        names = {name: "mean_ms" if name == "avg" else f"{name}_ms" for name in ms if runs and name != "curr"}
        if len(self._phases) < 2:
            self._phases.append({"runs": runs, **{key: ms[name] for name, key in names.items()}})

    def _read_parameter(self, label: str, value: str) -> None:
        if label.endswith("graph") and value:
            self._learn(graph=value)
        elif label.endswith("signature to run") and value:
            self._learn(signature=value)
        elif label.endswith("num threads") and re.fullmatch(r"[1-9][0-9]{0,3}", value):
            self._learn(threads=int(value))
        elif label.endswith("values verbosely"):
            self._is_verbose = value != "0"
        elif label.endswith(FLAGS[DEFAULT_SWITCH].label.lower()) and value == "0":
            # A verbose log also lists the flags that were not set, and unset means on for this one.
            self._learn(is_default_delegate_off=not self._is_verbose)
        elif value not in ("", "0"):
            if label.endswith(FLAGS["external_delegate_path"].label.lower()):
                self._learn(library=value)
            self._requested |= {
                backend: None for known, backend in _REQUESTS.items() if label.endswith(known)
            }

    def _learn(self, **facts: object) -> None:
        self._facts = facts | self._facts
