"""What `llm` adds to the JSON."""

from delegatebench.records import Record
from delegatebench.results.report import Report


class PrefillCall(Record):
    signature: str
    length: int
    tokens: int  # The rest of its length is padding.


class ContextRate(Record):
    tokens: int  # In the context, with the one that is decoded.
    decode_tokens_per_s: float


class TokenRates(Record):
    """Medians over `runs` generations."""

    prefill_tokens_per_s: float | None  # None: a prompt of one token needs no prefill.
    decode_tokens_per_s: float
    first_token_ms: float  # Prefill and the first decode call. Init is not in it.
    prompt_tokens: int
    decode_tokens: int
    context: int
    runs: int
    prefill_range: tuple[float, float] | None  # Of the slowest generation, and the fastest.
    decode_range: tuple[float, float]
    prefill_calls: tuple[PrefillCall, ...]
    by_context: tuple[ContextRate, ...]
    embedders: tuple[str, ...] = ()  # Their time is in the rates. Their memory is not in the peak.


class LlmReport(Report):
    """A result for `decode`, then for each prefill signature. Those that did not run have no measurement."""

    command: str = "llm"
    llm: TokenRates
