"""Two language models, or two engines, along one forced sequence. Each side carries its own cache."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from delegatebench.analysis.llm.convention import LOGITS, Stage, find_language_model
from delegatebench.config.binding import Binding
from delegatebench.errors import UsageError
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.tokens import read_tokens
from delegatebench.inputs.feeds import Recorded
from delegatebench.inputs.llm.opening import find_embedders
from delegatebench.inputs.llm.schedule import Schedule
from delegatebench.inputs.real_values import to_real
from delegatebench.measure.generation import Generator, Text, random_tokens
from delegatebench.model import Array
from delegatebench.model.editing import with_outputs
from delegatebench.progress import advance, announce
from delegatebench.results.scores import DataInfo, SequenceFigures
from delegatebench.targets.worker import Worker
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.likeness import Likeness
from delegatebench.verify.fidelity.outputs import OutputTally
from delegatebench.verify.tolerance import relative, squared_error

PROMPT_TOKENS = 32


@dataclass(frozen=True)
class Forced:
    """The first `prompt` tokens are prefilled. Each later one is what a decode step should predict."""

    tokens: Array
    prompt: int

    @classmethod
    def of(cls, tokens: Array, context: int, most_steps: int, most_prompt: int = PROMPT_TOKENS) -> "Forced":
        usable = min(len(tokens), context)
        prompt = max(1, min(most_prompt, usable // 2))
        return cls(tokens[: min(usable, prompt + most_steps)], prompt)

    @property
    def steps(self) -> int:
        return len(self.tokens) - self.prompt


@dataclass(frozen=True)
class Followed:
    logits: list[Array]  # Of each step, as stored.
    states: Recorded


def follow(worker: Worker, subject: Subject, forced: Forced, kept: Container[int] = ()) -> Followed:
    """`kept` are the decode steps whose inputs are wanted. A prefill signature takes the whole prompt."""
    target, engine, binding = subject.target, subject.engine, subject.binding
    llm, config = binding.language_model, binding.config
    if prefill := _judged_prefill(binding):
        llm = replace(llm, prefills=(prefill,))
    schedule, decode = Schedule.of(llm, forced.prompt, forced.steps), llm.decode
    text = Text.of(target, engine, config, forced.tokens, find_embedders(llm))
    taken = {cache.input: cache.name for cache in decode.caches if cache.input is not None}
    logits, states, cache = [], [], dict[str, Array]()
    announce(f"Preparing the model on {engine}")
    generator = Generator(worker, engine, binding, llm, text)
    for number, step in enumerate(schedule.steps, -len(schedule.prefill)):
        if number in kept:
            states.append(
                text.all_inputs(step, {n: cache[name] for n, name in taken.items() if name in cache})
            )
        wanted = [*([LOGITS] if number >= 0 else []), *(taken.values() if number + 1 in kept else ())]
        advance(f"Following the sequence on {engine}", number + len(schedule.prefill), len(schedule.steps))
        cache = generator.call(step, wanted, is_first=step is schedule.steps[0])
        if number >= 0:
            logits.append(cache[LOGITS])
    return Followed(logits, Recorded(binding, states))


class TwoSequences:
    """Two models' decode signatures along one text, or random tokens. Only their vocabulary must be one."""

    def __init__(
        self,
        subject: Subject,
        other: Subject,
        text: Dataset | None,
        steps: int,
        *,
        keeps_states: bool = False,
    ) -> None:
        decodes = [_decode_of(side.binding) for side in (subject, other)]
        logits = list(map(only_logits, decodes))
        sizes = [each.entry.subgraph.outputs[0].size for each in logits]
        if sizes[0] != sizes[1]:
            raise UsageError(
                f"the two models have different vocabularies: {sizes[0]:,} tokens against {sizes[1]:,}."
            )
        llms = [side.binding.language_model for side in (subject, other)]
        context, vocabulary = min(llm.context for llm in llms), min(llm.vocabulary for llm in llms)
        seed = subject.config.benchmark.seed
        tokens = read_tokens(text, vocabulary, context) if text else random_tokens(vocabulary, context, seed)
        prefill = _judged_prefill(subject.binding)
        forced = Forced.of(tokens, context, steps, prefill.tokens if prefill else PROMPT_TOKENS)
        with subject.start() as worker:
            self.ours, self.status = follow(worker, subject, forced), worker.status()
        kept = {forced.steps // 2, forced.steps - 1} if keeps_states else set()
        with other.start() as worker:
            self.theirs = follow(worker, other, forced, kept)
        real = real_logits(decodes[0], self.ours), real_logits(decodes[1], self.theirs)
        self.figures = sequence_figures(forced, *real, is_text=bool(text))
        self.data = DataInfo(path=text and str(text.path), samples=forced.steps, generated=not text)
        self.outputs = OutputTally(logits[0])
        self.likeness = Likeness(
            Interface(logits[0], logits[1], (), [0]), is_generated=not text, kind="scores"
        )
        for pair in zip(*real, strict=True):
            self.outputs.add(pair[:1], pair[1:])
            self.likeness.add({logits[0].entry.subgraph.outputs[0].index: pair})


def decodes_a_sequence(binding: Binding) -> bool:
    """A language model's decode signature, unless the user chose its inputs."""
    is_decode = binding.stage and binding.stage.phase == "decode"
    return bool(
        is_decode and not (binding.config.inputs or binding.data) and find_language_model(binding.model)
    )


def shows_in_a_sequence(binding: Binding) -> bool:
    return decodes_a_sequence(binding) or _judged_prefill(binding) is not None


def _judged_prefill(binding: Binding) -> Stage | None:
    """A prefill signature that gives only a cache, whose values matter only by the logits that follow."""
    if binding.config.inputs or binding.data or LOGITS in binding.entry.output_names:
        return None
    prefills = binding.language_model.prefills if binding.stage and find_language_model(binding.model) else ()
    return next((stage for stage in prefills if stage.key == binding.entry.key), None)


def _decode_of(binding: Binding) -> Binding:
    if not _judged_prefill(binding):
        return binding
    signature = {"signature": binding.language_model.decode.key}
    return Binding(binding.model, binding.config.model_copy(update=signature))


def only_logits(binding: Binding) -> Binding:
    """The decode signature with no other output, for the checks that go through a binding's outputs."""
    graph = binding.entry.subgraph
    logits = graph.outputs[binding.entry.output_names.index(LOGITS)]
    return Binding(with_outputs(binding.model, graph.index, [logits]), binding.config)


def real_logits(binding: Binding, followed: Followed) -> list[Array]:
    tensor = binding.entry.subgraph.outputs[binding.entry.output_names.index(LOGITS)]
    return [to_real(stored, tensor) for stored in followed.logits]


def sequence_figures(
    forced: Forced, ours: Sequence[Array], theirs: Sequence[Array], *, is_text: bool = False
) -> SequenceFigures:
    """From each step's logits in real values. Perplexity means something only on a real text."""
    divergences, surprises, squares = [], np.zeros(2), np.zeros(2)
    with np.errstate(all="ignore"):
        for mine, other, token in zip(ours, theirs, forced.tokens[forced.prompt :], strict=True):
            own, true = _log_shares(mine), _log_shares(other)
            possible = true > -np.inf
            divergences.append(float((np.exp(true[possible]) * (true - own)[possible]).sum()))
            surprises -= own[token], true[token]
            squares += squared_error(mine, other)
        model, reference = np.exp(surprises / forced.steps).tolist() if is_text else (math.nan, math.nan)
    is_same = [a.argmax() == b.argmax() and not np.isnan(a).any() for a, b in zip(ours, theirs, strict=True)]
    worst = int(np.argmax(divergences))
    return SequenceFigures(
        prompt_tokens=forced.prompt,
        steps=forced.steps,
        same_token=np.mean(is_same),
        error=_finite(relative(*squares)),
        mean_kl=_finite(max(float(np.mean(divergences)), 0)),
        worst_kl=_finite(max(divergences[worst], 0)),
        worst_step=worst + 1,
        perplexity=_finite(model),
        reference_perplexity=_finite(reference),
    )


def _log_shares(logits: Array) -> Array:
    shifted = logits.astype(np.float64).ravel() - logits.max()
    shares: Array = shifted - np.log(np.exp(shifted).sum())
    return shares


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
