"""Which signature takes which tokens, as LiteRT-LM would choose."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from delegatebench.analysis.llm.convention import LanguageModel, Stage
from delegatebench.errors import UsageError

USUAL_TOKENS = 256  # In the prompt and in the answer, as `litert-lm benchmark` has it.


@dataclass(frozen=True)
class StageCall:
    """One call. A prefill signature may have room for more than `count` tokens."""

    stage: Stage
    start: int  # The first token's position.
    count: int

    @property
    def end(self) -> int:
        return self.start + self.count


@dataclass(frozen=True)
class Schedule:
    prompt_tokens: int
    prefill: tuple[StageCall, ...]
    decode: tuple[StageCall, ...]

    @classmethod
    def of(cls, llm: LanguageModel, prompt: int | None = None, answer: int | None = None) -> "Schedule":
        """A count that is not given is the usual one, or what the context has room for."""
        if prompt is None:
            prompt = max(1, min(USUAL_TOKENS, llm.context - (answer or llm.context // 2)))
            if prompt < USUAL_TOKENS:  # Padding that nobody asked for would lower the rate.
                prompt = prompt - prompt % llm.prefills[-1].tokens or prompt
        if answer is None:
            answer = max(1, min(USUAL_TOKENS, llm.context - prompt))
        if prompt + answer > llm.context:
            raise UsageError(
                f"{prompt:,} prompt tokens and {answer:,} to decode do not fit {llm.model.source.label}. "
                f"Its context holds {llm.context:,}. Lower --prompt-tokens or --decode-tokens."
            )
        # The prompt's last token is held back, since only a decode call gives logits.
        prefill, given = [], 0
        for stage, count in _chunks(llm, prompt):
            start, given = max(0, given - 1), given + count
            if given - 1 > start:
                prefill.append(StageCall(stage, start, given - 1 - start))
        decode = (StageCall(llm.decode, position, 1) for position in range(prompt - 1, prompt - 1 + answer))
        return cls(prompt, tuple(prefill), tuple(decode))

    @property
    def steps(self) -> tuple[StageCall, ...]:
        return self.prefill + self.decode


def _chunks(llm: LanguageModel, prompt: int) -> Iterator[tuple[Stage, int]]:
    """Whole chunks of the longest signature first. The rest is padded if it fills half of one more.

    A padded call writes its whole length to the cache, so that must fit too.
    """
    left, room = prompt, llm.context
    for stage, shorter in zip_longest(llm.prefills, llm.prefills[1:]):
        while left >= stage.tokens <= room:
            yield stage, stage.tokens
            left, room = left - stage.tokens, room - stage.tokens
        suits_shorter = shorter and (2 * left < stage.tokens or left <= shorter.tokens >= stage.tokens / 2)
        if left and stage.tokens <= room and not suits_shorter:
            yield stage, left
            return
    if left:
        raise UsageError(
            f"the last {left:,} of {prompt:,} prompt tokens would be padded to {llm.prefills[-1].tokens:,}, "
            f"past the context of {llm.context:,}. Lower --prompt-tokens."
        )
