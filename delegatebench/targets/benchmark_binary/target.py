"""A device on which upstream's benchmark_model is the real engine. Each request runs it once."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import (
    EngineError,
    EngineTimeoutError,
    EngineUnavailableError,
    NoOutputsError,
    OptionNotAppliedError,
)
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.device_log import LoggedRun, LogReport
from delegatebench.results.report import Latency
from delegatebench.runtime.timing import Budget
from delegatebench.targets.benchmark_binary import delegate_flags, tensors
from delegatebench.targets.benchmark_binary.program import BenchmarkBinary
from delegatebench.targets.benchmark_binary.verdict import checked_run
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.devices.device import Board, DeviceTarget, mask
from delegatebench.targets.devices.shell import quoted
from delegatebench.targets.devices.workspace import model_payload
from delegatebench.targets.driver import Abilities, Driver, Inference, Status, Summary, Timings
from delegatebench.targets.process import DEFAULT_TIMEOUT_SECS
from delegatebench.upstream.benchmark_flags import Value, spell
from delegatebench.upstream.device_log.importer import import_runs

_ONCE = {"warmup_runs": 1, "warmup_min_secs": 0, "num_runs": 1, "min_secs": 0}
_WARM_UP_SECS = 0.5  # Upstream's default.
_OUTPUTS = "outputs"
_KEPT_NOTICES = (
    codes.PLACEMENT_DIFFERS,
    codes.SLOW_FIRST_INFERENCE,
    codes.OPENGL_FALLBACK,
    codes.SOFTWARE_ADAPTER,
)


@dataclass(frozen=True, kw_only=True)
class BinaryTarget(DeviceTarget):
    program: BenchmarkBinary

    def why_unavailable(self, engine: str, config: Config) -> EngineUnavailableError | None:
        if engine == "numpy":
            return super().why_unavailable(engine, config)
        return delegate_flags.why_unavailable(self.program, config, self.allow_library)

    def unapplied(self, engine: str, config: Config) -> list[str]:
        if engine == "numpy":
            return super().unapplied(engine, config)
        return delegate_flags.unapplied(self.program, config)

    def start_driver(self, engine: str, config: Config) -> Driver:
        if engine == "numpy":
            return super().start_driver(engine, config)
        return BinaryDriver(self.board, self.program, self.timeout)

    def flags(self, engine: str) -> list[str]:
        return [*super().flags(REAL_ENGINE), "--device-binary", self.program.name]


class BinaryDriver(Driver):
    can = Abilities(stay_resident=False)

    def __init__(self, board: Board, program: BenchmarkBinary, timeout: float | None) -> None:
        self._board, self._program, self._timeout = board, program, timeout
        self._inference: Inference | None = None  # Of the inputs that were last fed, until it is taken.

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], profile: bool) -> float:
        self._opened = binding
        self._enter(binding)
        self._inputs = inputs
        self._first, self._inference = self._infer()
        return self._first.init_ms or 0.0

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        binding = self._opened.at_signature(signature)
        if binding.entry.subgraph is not self._binding.entry.subgraph:
            self._enter(binding)
        if inputs is not self._inputs:
            self._inputs, self._inference = inputs, None

    def invoke(self) -> Inference:
        inference, self._inference = self._inference or self._infer()[1], None
        return inference

    def status(self) -> Status:
        report = self._imported(self._first)
        notices = [notice for notice in report.warnings if notice.code in _KEPT_NOTICES]
        if why := tensors.why_no_inputs(self._program, self._binding):
            notices.append(
                Notice(codes.OWN_INPUTS, f"It was timed on random inputs that it drew itself: {why}")
            )
        return Status(
            runtime=self._program.runtime,
            adapter=self._first.adapter,
            placement=report.results[0].measurements[0].placement,
            init_ms=self._first.init_ms or 0.0,
            cache=None,
            notices=tuple(notices),
        )

    def sample(self, budget: Budget, in_one_thread: bool) -> Timings:
        sampling = self._binding.config.benchmark
        loop = {
            "warmup_runs": sampling.warmup + 1,  # Its count includes the first inference.
            "warmup_min_secs": min(_WARM_UP_SECS, sampling.least_secs / 2),
            "num_runs": budget.runs,
            "min_secs": budget.min_secs,
            "max_secs": budget.max_secs,
        }
        run = self._run(loop, 2 * budget.max_secs)
        latency = Latency(
            median=run.median_ms, mean=run.mean_ms, min=run.min_ms, max=run.max_ms, std=run.std_ms
        )
        if latency.min is None or latency.mean is None:
            raise EngineError(f"the log of {self._program.name} lacks its timings. Use a newer build.")
        none = np.empty(0, np.int64)
        return Timings(none, none, None, None, Summary(run.runs or 1, latency))

    def profile(self, runs: int, expected_secs: float) -> list[ProfileRow]:
        switch = "use_profiler" if self._program.is_litert else "enable_op_profiling"
        run = self._run({**_ONCE, "num_runs": runs, switch: True}, expected_secs)
        if not (rows := self._imported(run).results[0].measurements[0].profile):
            raise EngineError(f"{self._program.name} printed no profile.")
        return list(rows)

    def import_engine(self, engine: str) -> None:
        pass

    def pin(self, turn: int) -> None:
        """Every run is pinned to the same cores."""

    def unload(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _enter(self, binding: Binding) -> None:
        why = tensors.why_no_inputs(self._program, binding)
        if why and (binding.resized_inputs or binding.given or binding.data):
            raise OptionNotAppliedError(f"the shapes or inputs that you gave cannot be applied: {why}")
        self._binding, self._inference = binding, None
        self.can = replace(self.can, why_no_outputs=tensors.why_no_outputs(self._program, binding))
        self._flags = delegate_flags.delegate_flags(self._program, binding, self._board.workspace)
        if binding.entry.key and (len(binding.model.signatures) > 1 or binding.entry.subgraph.index):
            self._flags["signature_to_run_for"] = binding.entry.key

    def _infer(self) -> tuple[LoggedRun, Inference]:
        has_outputs = not self.can.why_no_outputs
        with self._board.running:
            run = self._run({**_ONCE, "output_filepath": _OUTPUTS} if has_outputs else _ONCE)
            outputs = tensors.split_outputs(self._binding, self._fetch_outputs()) if has_outputs else []
        return run, Inference(outputs, run.first_ms or 0.0)

    def _fetch_outputs(self) -> bytes:
        """As text, since adb's shell changes line ends on Windows."""
        file = shlex.quote(f"{self._board.workspace.folder}/{_OUTPUTS}")
        size = tensors.output_bytes(self._binding)
        count = f"size=0; [ -f {file} ] && size=$(wc -c <{file}); echo $size"  # Android 8.0 has no `head -c`.
        joined = "{ tr -d '\\n' 2>/dev/null || cat; }"  # One line is quicker to read. toybox may lack `tr`.
        script = f"{count}; [ $size = {size} ] && base64 <{file} | {joined}; rm -f {file}"
        written, _, text = self._board.shell.run(script, max_bytes=2 * size + (1 << 20)).text.partition("\n")
        if written.isdecimal() and int(written) != size:
            raise NoOutputsError(
                f"benchmark_model wrote {int(written):,} bytes of outputs, and the model's have {size:,}.",
                fix="It does not say when it cannot write them: check that the device's disk is not full.",
            )
        with suppress(ValueError):
            if len(data := base64.b64decode(text.replace("\n", ""), validate=True)) == size:
                return data
        raise NoOutputsError(f"the device could not send the outputs that it wrote{quoted(text or written)}.")

    def _run(self, loop: Mapping[str, Value], expected_secs: float = 0) -> LoggedRun:
        board, program, binding = self._board, self._program, self._binding
        has_inputs = not tensors.why_no_inputs(program, binding)
        payloads = tensors.input_payloads(self._inputs) if has_inputs else []
        # A comma in the folder's name would split the list of files, so their paths start in it.
        graph, *files = (
            path.removeprefix(f"{board.workspace.folder}/")
            for path in board.workspace.place(model_payload(binding.model.source), *payloads)
        )
        flags = {"graph": graph, **self._flags, **loop}
        if has_inputs:
            flags |= tensors.input_flags(self._inputs, files)
        elif program.is_litert:
            flags |= tensors.range_flags(binding, self._inputs)
        cores = board.cores_for(binding.config)
        script = program.script(
            shlex.join(spell(*flag) for flag in flags.items()), f"taskset {mask(cores)} " if cores else ""
        )
        limit = self._timeout or DEFAULT_TIMEOUT_SECS + expected_secs
        try:
            with board.shell.start(
                f"cd {shlex.quote(board.workspace.folder)} || exit; rm -f {_OUTPUTS}; {script}"
            ) as session:
                return checked_run(program, binding, board.shell.finish(session, limit))
        except TimeoutError:
            raise EngineTimeoutError(
                f"{program.name} gave no answer in {limit:g} s and was stopped. Raise --timeout."
            ) from None

    def _imported(self, run: LoggedRun) -> LogReport:
        return import_runs([run], self._program.name, model=self._binding.model, config=self._binding.config)


def binary_target(
    board: Board, program: BenchmarkBinary, engines: Sequence[str], timeout: float | None, allow_library: bool
) -> BinaryTarget:
    """The program has its runtime built in, so it stands for any real engine that was named."""
    named = dict.fromkeys(engine if engine == "numpy" else DEVICE_ENGINE for engine in engines)
    software = {program.name: program.sha256}
    return BinaryTarget(
        tuple(named) or (DEVICE_ENGINE,),
        timeout,
        allow_library,
        board=board,
        program=program,
        software=software,
    )
