"""A worker, as commands use it: open a model on an engine, feed it, then invoke, sample or profile it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Protocol, Self

from delegatebench.analysis.carried import CarriedTensor
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import EngineError, EngineUnavailableError, NoOutputsError
from delegatebench.inputs.calls import calls_are_independent
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array, Model
from delegatebench.partitioning.suspects import suspect
from delegatebench.results.device import Device
from delegatebench.runtime.timing import Budget
from delegatebench.targets.driver import Driver, Inference, Played, Replay, Status, Timings
from delegatebench.targets.service_drivers import NumpyDriver, ServiceDriver


class Place(Protocol):
    """What a worker needs of its target."""

    def flags(self, engine: str) -> list[str]: ...

    def device(self, engine: str, config: Config) -> Device | None: ...

    def why_unavailable(self, engine: str, config: Config) -> EngineUnavailableError | None: ...

    def start_driver(self, engine: str, config: Config) -> Driver: ...


class Worker:
    """It holds one model at a time. numpy and a real engine each get a process, when they are first used."""

    def __init__(self, target: Place, engine: str, config: Config, lent: Driver | None = None) -> None:
        self.target, self._config = target, config
        self._started = {False: lent} if lent else {}  # By whether it is numpy's.
        self._kept: Binding | None = None
        self._on_numpy: tuple[Model, Config] | None = None  # What its process has open.
        self._stack = ExitStack()
        self.driver = self._driver_of(engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start_over(self) -> None:
        """On numpy, with new processes, since one may be lost."""
        self._stack.close()
        self._started, self._kept, self._on_numpy = {}, None, None
        self.driver = self._driver_of("numpy")

    def beside(self, engine: str) -> "Worker":
        """A worker for the engine, while this one stays on numpy. It borrows a real engine's process."""
        return Worker(
            self.target, engine, self._config, None if engine == "numpy" else self._driver_of(engine)
        )

    def expect(self, engine: str) -> None:
        """Starts the engine's process now, without waiting for it."""
        self._driver_of(engine)

    def import_engine(self, engine: str) -> None:
        """Most of a worker's start. `open` does it too; apart, several workers can do it at once."""
        self._driver_of(engine).import_engine(engine)

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], *, profile: bool = False) -> float:
        """Prepares the model in place of any earlier one, and feeds it. Returns the init time in ms."""
        binding.model.source.check_intact()
        if reason := self.target.why_unavailable(engine, binding.config):
            raise reason
        if engine == "numpy":
            self._kept = self._on_numpy = None
        self._turn_to(engine)
        try:
            init_ms = self.driver.open(engine, binding, inputs, profile)
        except EngineError as error:
            if engine != "numpy" and (cause := suspect(binding, error)):
                raise type(error)(f"{str(error).rstrip('.')}.", fix=cause) from error
            raise
        self.feed(inputs, binding.config.signature)
        if engine == "numpy":
            self._on_numpy = binding.model, binding.config
        return init_ms

    def keep(self, binding: Binding) -> None:
        """What numpy has open stays open while a real engine runs, for `resume` with the same binding."""
        self._kept = binding

    def resume(self, binding: Binding) -> bool:
        if self._kept is binding:
            self._turn_to("numpy")
        return self._kept is binding

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        """The inferences that follow run this signature on these inputs."""
        self.driver.feed(inputs, signature)

    def invoke(self) -> Inference:
        return self.driver.invoke()

    def call(self, inputs: Sequence[Array], signature: str | None) -> list[Array]:
        self.feed(inputs, signature)
        if why := self.driver.can.why_no_outputs:
            raise NoOutputsError(why)
        return self.invoke().outputs

    def outputs(self, engine: str, binding: Binding, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return list(self.each_output(engine, binding, calls))

    def each_output(
        self, engine: str, binding: Binding, calls: Sequence[Sequence[Array]]
    ) -> Iterator[list[Array]]:
        """Of consecutive calls on a freshly prepared model, so that variables always start alike.

        Our own engine is not prepared again for a model that has nothing to forget.
        """
        is_open = engine == "numpy" and self._on_numpy == (binding.model, binding.config)
        if is_open and calls_are_independent(binding):
            binding.model.source.check_intact()
            self._turn_to(engine)
        else:
            self.open(engine, binding, calls[0])
        return (self.call(inputs, binding.config.signature) for inputs in calls)

    def status(self) -> Status:
        return self.driver.status()

    def sample(self, budget: Budget, *, in_one_thread: bool = False) -> Timings:
        """`in_one_thread` says that the calling thread does all of an inference's work."""
        return self.driver.sample(budget, in_one_thread)

    def warm_up(self, budget: Budget) -> None:
        if budget.runs and self.driver.can.stay_resident:
            self.sample(budget)

    def play(
        self,
        signature: str,
        carried: Sequence[CarriedTensor],
        fed: Sequence[Sequence[Array]],
        read: Sequence[int] = (),
        *,
        is_first: bool = False,
    ) -> Played:
        """Calls the signature once for each of `fed`, which has every input that is not `carried`.

        Those stay in the worker, and `is_first` empties them. `read` are the outputs to return.
        """
        assert isinstance(self.driver, ServiceDriver)
        return self.driver.play(signature, carried, fed, read, is_first, self._config.benchmark.max_secs)

    def pin(self, turn: int) -> None:
        """To one core. Workers that get the same turn get the same core."""
        self.driver.pin(turn)

    def profile(self, runs: int, expected_secs: float = 0) -> list[ProfileRow]:
        return self.driver.profile(runs, expected_secs)

    def computed(self) -> list[int]:
        """The tensors whose values a replay gives, by index. Nothing runs."""
        assert isinstance(self.driver, NumpyDriver)
        return self.driver.computed()

    def replay(
        self, observed: Mapping[int, Array], scheme: Scheme | None = None, nodes: list[int] | None = None
    ) -> Replay:
        """See `NumpyEngine.replay`."""
        assert isinstance(self.driver, NumpyDriver)
        return self.driver.replay(observed, scheme, nodes)

    def _turn_to(self, engine: str) -> None:
        if (driver := self._driver_of(engine)) is not self.driver:
            if not (self._kept and isinstance(self.driver, NumpyDriver)):
                self.driver.unload()
                if isinstance(self.driver, NumpyDriver):
                    self._on_numpy = None
            self.driver = driver

    def _driver_of(self, engine: str) -> Driver:
        if (is_numpy := engine == "numpy") not in self._started:
            self._started[is_numpy] = self.target.start_driver(engine, self._config)
            self._stack.callback(self._started[is_numpy].close)
        return self._started[is_numpy]
