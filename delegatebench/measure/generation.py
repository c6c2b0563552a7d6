"""Taking a language model through one forced sequence in a worker, which keeps its cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from delegatebench.analysis.llm.convention import LanguageModel, Role, Stage
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineUnavailableError
from delegatebench.inputs.llm.feeding import padded, placing_inputs
from delegatebench.inputs.llm.opening import Embedder
from delegatebench.inputs.llm.schedule import StageCall
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.model import Array
from delegatebench.progress import advance
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker

_DECODES_AT_ONCE = 32  # In one request: few pauses between tokens, and still some progress to show.


@dataclass(frozen=True)
class Text:
    """A token for each position, and what separate embedders made of them."""

    tokens: Array
    embeddings: Mapping[Role, Array] = field(default_factory=dict)  # In real values, a row for each token.
    embedding_ns: float = 0  # For one token.

    @classmethod
    def of(
        cls, target: Target, engine: str, config: Config, tokens: Array, embedders: Sequence[Embedder]
    ) -> "Text":
        """Each embedder runs on its own, a token at a time."""
        embeddings, nanoseconds = {}, 0.0
        plain = Config(backend="xnnpack" if config.delegate.runs_on_cpu else "cpu", threads=config.threads)
        for embedder in embedders:
            graph, key = embedder.entry.subgraph, embedder.entry.key
            binding = Binding(embedder.model, plain.model_copy(update={"signature": key}))
            rows, times = [], []
            with target.start(engine, binding.config) as worker:
                worker.open(engine, binding, [padded(tokens[:1], graph.inputs[0])])
                for done, token in enumerate(tokens):
                    advance("Embedding the tokens", done, len(tokens))
                    worker.feed([padded(token, graph.inputs[0])], key)
                    inference = worker.invoke()
                    rows.append(to_real(inference.outputs[0], graph.outputs[0]).ravel())
                    times.append(inference.ms)
            embeddings[embedder.role] = np.stack(rows)
            nanoseconds += float(np.median(times)) * 1e6
        return cls(tokens, embeddings, nanoseconds)

    def fed(self, step: StageCall) -> dict[int, Array]:
        """By position, every input but the cache. One that the convention does not name is zeros."""
        stage, values = step.stage, placing_inputs(step)
        rows = np.arange(step.start, step.end) % len(self.tokens)
        for position in set(stage.fed) - set(values):
            tensor, role = stage.entry.subgraph.inputs[position], stage.roles.get(position)
            if role is None:
                values[position] = padded(np.zeros(0), tensor)
            elif role is Role.TOKENS:
                values[position] = padded(self.tokens[rows], tensor)
            else:
                values[position] = padded(to_stored(self.embeddings[role][rows], tensor), tensor)
        return dict(sorted(values.items()))

    def all_inputs(self, step: StageCall, cache: Mapping[int, Array]) -> list[Array]:
        """`cache` is by position. What it lacks is empty."""
        known = {**self.fed(step), **cache}
        inputs = enumerate(step.stage.entry.subgraph.inputs)
        return [
            known[n] if n in known else np.zeros(tensor.shape, tensor.dtype.numpy) for n, tensor in inputs
        ]


def random_tokens(vocabulary: int, count: int, seed: int) -> Array:
    return np.random.default_rng(seed).integers(vocabulary, size=count)


def stage_binding(binding: Binding, stage: Stage) -> Binding:
    values = binding.config.to_dict() | {"signature": stage.key}
    if stage.entry.subgraph is binding.entry.subgraph:
        return Binding(binding.model, Config.model_validate(values))
    return binding.at_signature(stage.key)


class Generator:
    """A language model, prepared in a worker."""

    def __init__(self, worker: Worker, engine: str, binding: Binding, llm: LanguageModel, text: Text) -> None:
        if not worker.driver.can.stay_resident:
            raise EngineUnavailableError(
                "the program on this device cannot carry a KV cache from one call to the next.",
                fix="`run --signature all` gives each signature's tokens per second there.",
            )
        self.worker, self.text = worker, text
        self.init_ms = worker.open(engine, stage_binding(binding, llm.decode), ())

    def call(self, step: StageCall, wanted: Sequence[str], *, is_first: bool = False) -> dict[str, Array]:
        """Those of the `wanted` outputs that the step has. `is_first` empties the cache."""
        names = step.stage.entry.output_names
        known = [name for name in wanted if name in names]
        fed, read = list(self.text.fed(step).values()), list(map(names.index, known))
        (outputs,) = self.worker.play(
            step.stage.key, step.stage.caches, [fed], read, is_first=is_first
        ).outputs
        return dict(zip(known, outputs, strict=True))

    def timed(self, steps: Sequence[StageCall], activity: str, *, goes_on: bool = False) -> "Timed":
        """From an empty cache, unless it `goes_on`."""
        played, done = [], 0
        for batch in _batches(steps):
            advance(f"{activity}, {batch[0].stage.key}", done, len(steps))
            fed = [list(self.text.fed(step).values()) for step in batch]
            stage, is_first = batch[0].stage, not (done or goes_on)
            played.append(self.worker.play(stage.key, stage.caches, fed, is_first=is_first).samples)
            done += len(batch)
        others = [each.other_cores for each in played if each.other_cores is not None]
        return Timed(
            np.concatenate([each.nanoseconds for each in played]),
            np.array([step.count for step in steps]) * self.text.embedding_ns,
            float(np.mean(others)) if others else None,
        )


def _batches(steps: Sequence[StageCall]) -> Iterator[list[StageCall]]:
    """Each is of one signature."""
    for _, run in groupby(steps, lambda step: step.stage.key):
        alike = list(run)
        size = _DECODES_AT_ONCE if alike[0].stage.phase == "decode" else 1
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


@dataclass(frozen=True)
class Timed:
    """Nanoseconds for each step."""

    model: Array
    embedders: Array
    other_cores: float | None

    @property
    def total(self) -> Array:
        total: Array = self.model + self.embedders
        return total
