"""`llm`: a language model's tokens per second, its coverage and its memory."""

from typing import Unpack

from delegatebench.commands.request import DurationKeywords, Request, refuse_count
from delegatebench.config.loader import with_values
from delegatebench.config.overrides import ConfigSource
from delegatebench.evaluate.language import DEFAULT_RUNS, measure_llm
from delegatebench.model.loader import ModelSource
from delegatebench.results.llm import LlmReport


def llm(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    prompt_tokens: int | None = None,
    decode_tokens: int | None = None,
    context: int | None = None,
    runs: int = DEFAULT_RUNS,
    embedder: ModelSource | None = None,
    profile: bool = False,
    **keywords: Unpack[DurationKeywords],
) -> LlmReport:
    """Bad input and an engine's failure are both raised."""
    for name, count in {
        "prompt_tokens": prompt_tokens,
        "decode_tokens": decode_tokens,
        "context": context,
        "runs": runs,
    }.items():
        refuse_count(name, count)
    with Request(keywords, DurationKeywords.__annotations__) as request:
        loaded = request.overrides.config(config)
        return measure_llm(
            request.model(model),
            with_values(loaded, {("context",): context or loaded.context}, "--context"),
            request.target,
            prompt_tokens=prompt_tokens,
            decode_tokens=decode_tokens,
            runs=runs,
            embedder=request.model(embedder) if embedder else None,
            with_profile=profile,
        )
