"""Reading the one log of LiteRT's tool, its plugin and the SDK."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from delegatebench.backends.compiler_process import Finished

MOST_MESSAGES = 3
# The SDK ends only some of its lines, so a message also ends where the next writer's begins.
_SDK_ERROR = re.compile(r"<E>\s*(.*?)(?=<E>|\s*[\d.]+ms \[|(?:ERROR|WARNING|INFO): \[|$)", re.M)
_HARMLESS = "unexpected GraphHtpSettings option"
_LITERT_ERROR = re.compile(r"ERROR: \[(\w+)\.cc:\d+\] (?!ERROR:)(\S.*)")
_PLUGIN_ERROR = re.compile(r"ERROR: \[Qnn\] (.*)")
_DETAIL = re.compile(r"^└ (.*)", re.M)
_REFUSED = re.compile(r'LiteRT Op #\d+ .*\n  Inputs:(?:\n    \[.*)*\n  Outputs:(?:\n    \[0\] name="(.*?)")?')
_INVALID = re.compile(r"QNN op validation failed: .*\(type=(\w+)")
_PARTITIONS = re.compile(r"Partitioning yielded (\d+) new subgraphs")
_COMPOSING = re.compile(r"Entry point name: qnn_partition_\d+")
_TRAFFIC = {
    "spill_bytes": "spill_bytes",
    "fill_bytes": "fill_bytes",
    "read_total_bytes": "ddr_read_bytes",
    "write_total_bytes": "ddr_write_bytes",
}


class Refusal(NamedTuple):
    qnn_op: str | None  # What the SDK was asked about. None: the plugin has no builder for the op.
    messages: list[str]


def refusals(log: str) -> dict[str, Refusal]:
    """By the name of the node's first output. A node that a builder turns down is not in the log."""
    found, start = {}, 0
    for refused in _REFUSED.finditer(log):
        said, start = log[start : refused.start()], refused.end()
        invalid = _INVALID.search(said)
        if refused[1]:
            found[refused[1]] = Refusal(invalid[1], sdk_errors(said)) if invalid else Refusal(None, [])
    return found


def sdk_errors(log: str) -> list[str]:
    messages = (message.strip(" .\r") for message in _SDK_ERROR.findall(log))
    return list(
        dict.fromkeys(each for each in messages if each and _HARMLESS not in each and each != "QnnDsp")
    )[:MOST_MESSAGES]


def plugin_errors(log: str) -> list[str]:
    return list(dict.fromkeys(each.rstrip(". ") for each in _PLUGIN_ERROR.findall(log)))[:MOST_MESSAGES]


def fault_in_model(log: str) -> str | None:
    """Why LiteRT gave up before it had asked about every node, if the model is the cause."""
    source, message = (_LITERT_ERROR.findall(log) or [("", "")])[-1]
    return message.rstrip(". ") if source in ("model_load", "qnn_compose_graph") else None


def last_words(done: Finished) -> str:
    log = done.stdout
    details = [*_DETAIL.findall(log), *(message for _, message in _LITERT_ERROR.findall(log))]
    words = [*sdk_errors(log.rpartition("LiteRT Op #")[2]), *(each.rstrip(". ") for each in details[-1:])]
    return (
        "; ".join(words) or done.crash or f"it ended with status {done.status}. {done.last_line}".rstrip(". ")
    )


def partition_count(log: str) -> int | None:
    found = _PARTITIONS.search(log)
    return int(found[1]) if found else None


def by_partition(log: str) -> list[str]:
    """What was logged while each partition was compiled, as far as the compiler came."""
    return _COMPOSING.split(log)[1:]


def traffic(log: str) -> Iterator[tuple[str, int]]:
    """Those figures that one partition's log has, by their names in an estimate."""
    for logged, name in _TRAFFIC.items():
        for value in re.findall(rf"\b{logged}=(\d+)\s*$", log, re.M)[-1:]:
            yield name, int(value)
