"""The requests that a worker answers. It holds one engine and its inputs."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.engines.registry import create_engine, import_engine
from delegatebench.errors import DelegateBenchError, EngineError, MemoryLimitError
from delegatebench.kernels.dynamic_range import Scheme, quantizing
from delegatebench.model import Array
from delegatebench.model.editing import is_data
from delegatebench.model.loader import map_model
from delegatebench.model.reader import read_bytes
from delegatebench.targets.host import CpuClock, peak_rss_mb
from delegatebench.targets.protocol import Message
from delegatebench.targets.timing import Budget, time_invokes


class Service:
    """The request NAME is answered by `on_NAME`, which gets its arrays and then its fields."""

    engine: Engine

    def answer(self, request: Message) -> Message:
        fields = dict(request.fields)
        try:
            return getattr(self, f"on_{fields.pop('request')}")(request.arrays, **fields) or Message({})
        except DelegateBenchError as error:
            failure = error
        except MemoryError:
            failure = MemoryLimitError("the engine ran out of memory.")
        except Exception as error:
            failure = EngineError(f"the engine failed unexpectedly: {type(error).__name__}: {error}")
        return Message({"error": {"code": failure.code, "problem": failure.problem, "fix": failure.fix}})

    def close(self) -> None:
        if hasattr(self, "engine"):
            self.engine.close()
            del self.engine

    def on_import(self, arrays: Sequence[Array], engine: str) -> None:
        import_engine(engine)

    def on_open(
        self, content: Sequence[Array], engine: str, source: dict[str, Any], config: Any, **options: bool
    ) -> Message:
        """The model is `content` if that was sent, and otherwise the file that `source` names."""
        self.close()
        model = read_bytes(content[0].tobytes(), source["label"]) if content else map_model(**source)
        binding = Binding(model, Config.model_validate(config))
        import_engine(engine)
        self._idle_rss_mb = peak_rss_mb()
        self.engine = create_engine(engine, binding, **options)
        return Message({"init_ms": self.engine.init_ms})

    def on_feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        self.engine.select(signature)
        self._inputs = inputs

    def on_invoke(self, arrays: Sequence[Array]) -> Message:
        (nanoseconds,) = time_invokes(self.engine, self._inputs, Budget(runs=1))
        return Message({"ms": nanoseconds / 1e6}, self.engine.outputs())

    def on_status(self, arrays: Sequence[Array]) -> Message:
        engine, rss_mb = self.engine, peak_rss_mb()
        placement = engine.placement()
        status = {
            "runtime": engine.runtime,
            "device": engine.device,
            "placement": placement and placement.to_dict(),
            "init_ms": engine.init_ms,
            "idle_rss_mb": self._idle_rss_mb,
            "rss_mb": rss_mb,
            "cache": engine.cache and engine.cache.to_dict(),
            "notices": [{"code": notice.code, "message": notice.message} for notice in engine.notices],
        }
        return Message(status)

    def on_sample(self, arrays: Sequence[Array], budget: dict[str, Any], in_one_thread: bool) -> Message:
        # Windows counts CPU time in ticks of 15 ms.
        on_cpu: list[int] | None = [] if in_one_thread and sys.platform != "win32" else None
        start = CpuClock.read()
        nanoseconds = time_invokes(self.engine, self._inputs, Budget(**budget), on_cpu)
        other_cores = CpuClock.read().other_cores_since(start)
        self.engine.outputs()  # Raises if the inference failed: its time would mean nothing.
        own = np.minimum(nanoseconds, on_cpu) if on_cpu else nanoseconds
        return Message({"other_cores": other_cores, "peak_rss_mb": peak_rss_mb()}, [nanoseconds, own])

    def on_profile(self, arrays: Sequence[Array], runs: int) -> Message:
        return Message({"rows": [row.to_dict() for row in self.engine.profile(self._inputs, runs)]})

    def on_replay(self, observed: Sequence[Array], indices: list[int], scheme: Scheme | None) -> Message:
        with quantizing(scheme):
            computed = self.engine.replay(self._inputs, dict(zip(indices, observed, strict=True)))
        tensors = self.engine.binding.entry.subgraph.tensors
        data = {index: value for index, value in computed.items() if is_data(tensors[index])}
        return Message(
            {"indices": list(data), "handles": sorted(computed.keys() - data)}, list(data.values())
        )
