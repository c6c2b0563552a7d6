"""The `tflite-micro` engine. It gives outputs; its time on this host is no microcontroller's."""

from collections.abc import Sequence

from delegatebench.analysis.memory import ample_arena_bytes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import ProfileRow
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine, why_missing
from delegatebench.engines.litert.steps import Failed
from delegatebench.errors import EngineError, EngineUnavailableError
from delegatebench.model import Array
from delegatebench.model.editing import with_new_source
from delegatebench.runtime.jobs import TFLITE_MICRO

PACKAGE = TFLITE_MICRO


def unavailable(config: Config, allow_library: bool, link: Link) -> EngineUnavailableError | None:
    return why_missing(PACKAGE, link)


def create(binding: Binding, profile: bool, link: Link) -> RuntimeEngine:
    return MicroEngine(binding, link)


class MicroEngine(RuntimeEngine):
    def __init__(self, binding: Binding, link: Link) -> None:
        super().__init__(binding, PACKAGE, link)
        self._enter()
        # It cannot resize, so it gets a model that stores the config's shapes.
        model = with_new_source(binding.prepared.model) if binding.resized_inputs else binding.model
        link.send_model(model.source)
        self.ask("load_micro", arena_bytes=ample_arena_bytes(model))
        self.init_ms = 0.0

    def _enter(self) -> None:
        if self.binding.entry.subgraph.index:
            raise EngineUnavailableError(
                f'TFLite Micro runs only subgraph 0, and "{self.binding.entry.key}" is another.',
                fix="Export that signature as a model of its own.",
            )

    def explain(self, failed: Failed) -> EngineError:
        said = " ".join(failed.said.split()).rstrip(".")
        return EngineError(
            f"TFLite Micro cannot {failed.doing} the model: {said}.",
            fix=f"`coverage --config {self.binding.config.backend}` lists every node that stops it.",
        )

    def placement(self) -> None:  # type: ignore[override]
        return None

    def profile(self, inputs: Sequence[Array], runs: int, expected_secs: float = 0) -> list[ProfileRow]:
        raise EngineUnavailableError("TFLite Micro is not timed on this host.")
