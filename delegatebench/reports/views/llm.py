"""The report of `llm`."""

from collections import Counter
from collections.abc import Iterator

from delegatebench.reports.blocks import Block, Case, Facts, Heading, Line, Span, Table
from delegatebench.reports.units import count, number
from delegatebench.reports.views import common, comparison, placement
from delegatebench.reports.views.measurement import device_line, measurement_row, origin
from delegatebench.reports.views.memory import memory_blocks
from delegatebench.reports.views.profile import folded_profile, part_table, profile_blocks
from delegatebench.results.llm import LlmReport, TokenRates
from delegatebench.results.report import Result

_HEADLINE = (
    "prefill_tokens_per_s",
    "decode_tokens_per_s",
    "first_token_ms",
    "prompt_tokens",
    "decode_tokens",
)


def blocks(report: LlmReport) -> Iterator[Block]:
    decode, rates = report.results[0], report.llm
    timed, threads = decode.headline, decode.config.get("threads")
    detail = f", {count(threads, 'thread')}" if isinstance(threads, int) else ""
    yield Heading.of(decode.model.path, common.backend_title(decode.backend) + detail, level=1)
    yield Facts(list(_facts(rates, decode)))
    yield Table(
        ["Tokens in the context", *(f">{each.tokens:,}" for each in rates.by_context)],
        [["Decode tokens/s", *(number(each.decode_tokens_per_s) for each in rates.by_context)]],
    )
    titles = ["Signature", ">Median ms", ">Nodes", ">MACs", ">Partitions", "Placement"]
    yield Table(titles, [_signature_row(result) for result in report.results])
    if timed:
        yield from memory_blocks(timed, "KV cache")
        yield from profile_blocks(timed, decode.placement, decode.signature)
    for result in report.results[1:]:
        if result.headline and (table := part_table(result.headline.profile or ())):
            yield Heading(f"Profile of {result.signature}")
            yield table
            yield from folded_profile(result.headline, result.placement, "By node, op and partition")
    yield from common.warnings(report.warnings)


def _facts(rates: TokenRates, decode: Result) -> Iterator[tuple[str, Line]]:
    def rate(value: float, spread: tuple[float, float], detail: str) -> Line:
        within = f" ({number(spread[0])} to {number(spread[1])})" if rates.runs > 1 else ""
        return [Span(f"{number(value)} tokens/s", "strong"), f"{within}, {detail}"]

    if rates.prefill_tokens_per_s and rates.prefill_range:
        calls = Counter(call.signature for call in rates.prefill_calls)
        used = " + ".join(key if times == 1 else f"{times} x {key}" for key, times in calls.items())
        detail = f"{count(rates.prompt_tokens, 'token')} by {used}"
        if padding := max(0, sum(call.length for call in rates.prefill_calls) - rates.prompt_tokens):
            detail += f", with {padding:,} of padding"
        yield "Prefill", rate(rates.prefill_tokens_per_s, rates.prefill_range, detail)
    yield "Decode", rate(rates.decode_tokens_per_s, rates.decode_range, count(rates.decode_tokens, "token"))
    if timed := decode.headline:
        first = Span(f"{number(rates.first_token_ms)} ms", "strong")
        yield "First token", [first, f", after {number(timed.init_ms)} ms of init"]
        yield "Timed", Span(f"{origin(timed)}; median of {count(rates.runs, 'generation')}", "dim")
        if timed.device:
            yield "Device", Span(device_line(timed.device), "dim")
    if rates.embedders:
        yield "Embedder", f"{', '.join(rates.embedders)}: in the rates, and not in the memory"


def _signature_row(result: Result) -> list[Line]:
    timed = result.headline
    median = number(timed.latency_ms.median) if timed and timed.latency_ms else "not used"
    if not (plan := (timed and timed.placement) or result.placement) or plan.backend == "cpu":
        return [str(result.signature), median, "-", "-", "-", "-"]
    nodes = f"{plan.coverage.delegated_nodes}/{plan.coverage.total_nodes}"
    return [
        str(result.signature),
        median,
        nodes,
        placement.mac_share(plan),
        comparison.partitions(plan),
        plan.source,
    ]


def outcome(report: LlmReport) -> str:
    timed = report.results[0].headline
    return f"decode: {number(report.llm.decode_tokens_per_s)} tokens/s" + (
        f" ({origin(timed)})" if timed else ""
    )


def rows(report: LlmReport) -> Iterator[dict[str, object]]:
    headline = {name: getattr(report.llm, name) for name in _HEADLINE}
    for result in report.results:
        yield (
            common.summary_row(result)
            | headline
            | (measurement_row(result.headline) if result.headline else {})
        )


def cases(report: LlmReport) -> Iterator[Case]:
    decode, rates = report.results[0], report.llm
    figures = map(number, (rates.prefill_tokens_per_s, rates.decode_tokens_per_s, rates.first_token_ms))
    message = "prefill {} and decode {} tokens/s; first token after {} ms".format(*figures)
    yield Case(decode.model.path, f"generates on {decode.backend}", "pass", message)
