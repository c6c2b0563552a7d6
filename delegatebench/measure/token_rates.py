"""Timing a language model: whole generations, then decode calls all over its context."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from delegatebench.analysis.llm.convention import LanguageModel, Stage
from delegatebench.config.schema import Sampling
from delegatebench.inputs.llm.schedule import Schedule, StageCall
from delegatebench.measure.generation import Generator, Timed
from delegatebench.model import Array
from delegatebench.results.llm import ContextRate, PrefillCall, TokenRates

MOST_GENERATIONS = 200
_PLACES, _CALLS_PER_PLACE = 5, 7


@dataclass(frozen=True)
class Generations:
    llm: LanguageModel
    schedule: Schedule
    first_ms: dict[str, float]  # By signature: its very first call, which does extra work.
    runs: Sequence[Timed]
    by_context: tuple[ContextRate, ...]

    def nanoseconds(self, stage: Stage) -> Array:
        """Of every timed call of one signature."""
        is_own = np.array([step.stage is stage for step in self.schedule.steps])
        return np.concatenate([run.model[is_own] for run in self.runs])

    @property
    def other_cores(self) -> float | None:
        known = [run.other_cores for run in self.runs if run.other_cores is not None]
        return float(np.mean(known)) if known else None

    def rates(self, embedders: Sequence[str]) -> TokenRates:
        """Each figure is the median over the generations."""
        schedule, calls = self.schedule, len(self.schedule.prefill)
        seconds = np.stack([run.total for run in self.runs]) / 1e9
        prefill = schedule.prompt_tokens / seconds[:, :calls].sum(1) if calls else None
        decode = len(schedule.decode) / seconds[:, calls:].sum(1)
        return TokenRates(
            prefill_tokens_per_s=None if prefill is None else np.median(prefill),
            decode_tokens_per_s=np.median(decode),
            first_token_ms=np.median(seconds[:, : calls + 1].sum(1)) * 1e3,
            prompt_tokens=schedule.prompt_tokens,
            decode_tokens=len(schedule.decode),
            context=self.llm.context,
            runs=len(self.runs),
            prefill_range=None if prefill is None else (prefill.min(), prefill.max()),
            decode_range=(decode.min(), decode.max()),
            prefill_calls=tuple(
                PrefillCall(signature=step.stage.key, length=step.stage.tokens, tokens=step.count)
                for step in schedule.prefill
            ),
            by_context=self.by_context,
            embedders=tuple(embedders),
        )


def time_generations(
    generator: Generator, llm: LanguageModel, schedule: Schedule, runs: int, sampling: Sampling
) -> Generations:
    """`runs` and `min_secs` are both minimums. No generation starts after `max_secs`, but the first does."""
    firsts = list({step.stage.key: step for step in reversed(schedule.steps)}.values())[::-1]
    cold = generator.timed(firsts, "Warming up").model / 1e6
    timed, began = list[Timed](), time.monotonic()
    while not timed or _wants_more(len(timed), runs, time.monotonic() - began, sampling):
        timed.append(generator.timed(schedule.steps, f"Timing generation {len(timed) + 1}"))
    first_ms = {step.stage.key: float(ms) for step, ms in zip(firsts, cold, strict=True)}
    return Generations(llm, schedule, first_ms, timed, _by_context(generator, llm))


def _wants_more(done: int, runs: int, secs: float, sampling: Sampling) -> bool:
    return secs <= sampling.max_secs and (
        done < runs or (secs < sampling.least_secs and done < MOST_GENERATIONS)
    )


def _by_context(generator: Generator, llm: LanguageModel) -> tuple[ContextRate, ...]:
    """A call's time depends on its position and mask, not on what the cache holds. So these jump there.

    The places take turns, so that a machine that slows down does not pass for a fuller context.
    """
    places = sorted({round(place) for place in np.linspace(0, llm.context - 1, _PLACES)})
    steps = [StageCall(llm.decode, place, 1) for place in places] * _CALLS_PER_PLACE
    nanoseconds = generator.timed(steps, "Timing across the context", goes_on=True).total
    medians = np.median(nanoseconds.reshape(-1, len(places)), axis=0)
    return tuple(
        ContextRate(tokens=place + 1, decode_tokens_per_s=1e9 / median)
        for place, median in zip(places, medians, strict=True)
    )
