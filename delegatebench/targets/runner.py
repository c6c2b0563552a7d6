"""What a worker holds: one engine and its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from delegatebench.engines.engine import EngineRequest, ProfileRow
from delegatebench.engines.registry import create_engine, why_unavailable
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.results.report import Measurement
from delegatebench.targets.host import CpuClock, peak_rss_mb
from delegatebench.targets.timing import Budget, time_invokes


@dataclass(frozen=True)
class FirstInference:
    measurement: Measurement  # All but the steady state.
    outputs: list[Array]
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class Samples:
    nanoseconds: Array
    other_cores: float | None  # Kept busy by other processes meanwhile.
    peak_rss_mb: float


class Runner:
    def __init__(self, engine: str, request: EngineRequest, inputs: Sequence[Array]) -> None:
        self._name, self._inputs = engine, inputs
        why_unavailable(engine, request.binding.config, request.allow_library)  # Imports the engine.
        self._idle_rss_mb = peak_rss_mb()
        self._engine = create_engine(engine, request)

    def first(self) -> FirstInference:
        engine = self._engine
        (nanoseconds,) = time_invokes(engine, self._inputs, Budget(runs=1))
        outputs = engine.outputs()
        measurement = Measurement(
            engine=self._name,
            emulated=self._name == "numpy" and engine.binding.config.backend != "cpu",
            runtime=engine.runtime,
            device=engine.device,
            placement=engine.placement(),
            init_ms=engine.init_ms,
            first_ms=nanoseconds / 1e6,
            idle_rss_mb=self._idle_rss_mb,
            cache=engine.cache,
        )
        return FirstInference(measurement, outputs, tuple(engine.notices))

    def sample(self, budget: Budget) -> Samples:
        start = CpuClock.read()
        nanoseconds = time_invokes(self._engine, self._inputs, budget)
        other_cores = CpuClock.read().other_cores_since(start)
        self._engine.outputs()  # Raises if the inference failed: its time would mean nothing.
        return Samples(nanoseconds, other_cores, peak_rss_mb())

    def profile(self, runs: int) -> list[ProfileRow]:
        return self._engine.profile(self._inputs, runs)

    def close(self) -> None:
        self._engine.close()
