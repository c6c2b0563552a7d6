"""A saved log as messages, without what logcat and Android Studio put around them."""

import json
import re
from collections.abc import Iterator

from delegatebench.errors import InputError
from delegatebench.upstream.device_log.failures import CRASH, EXCEPTION

MAX_LOG_BYTES = 64 << 20
MAX_LOG_LINES = 1_000_000
_HEAD, _TAIL = 2000, 100  # What is read of a longer line. A profile row has its node's index at the end.
_PREFIX_WIDTH = 240

_COLOUR = re.compile(r"(?:\x1b|\\x1[bB]|\^\[)\[[0-9;]{0,20}[mK]")
# Browsers, chats and word processors put these into a pasted log.
_SPACES = {**dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], " "), 0x200B: None, 0xFEFF: None}
_OUR_TAG = re.compile(r"tflite|litert|tensorflow|benchmark|native|std(?:out|err)", re.IGNORECASE)
_LEVEL = "[VDIWEFA]"
_WHEN = r"(?:[\d:.-]{5,40}+ {1,3}+){1,2}?(?:[+-]\d{4} {1,3}+)?"  # A date and a time, or seconds; then a zone.
_UID = r"(?:\w{1,20}+: *+(?=\d+[:)]))?"
_PREFIXES = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        # threadtime
        rf" *+{_WHEN} *+(?:\w{{1,20}}+:? ++)??(?P<pid>\d++) ++\d++ {_LEVEL} (?P<tag>[^:]*+):",
        # Android Studio, up to 2021 and since
        rf"{_WHEN} *+(?P<pid>\d++)-\d++/\S*+ {_LEVEL}/(?P<tag>[^:]*+):",
        rf"{_WHEN} *+(?P<pid>\d++)-\d++ ++(?P<tag>\S++) ++(?:\S++ ++)?{_LEVEL}  ",
        # time, brief and tag
        rf" *+(?:{_WHEN})?{_LEVEL}/(?P<tag>[^(:]*+)(?:\( *+{_UID}(?P<pid>\d++)\))?:",
        # process and thread
        rf"{_LEVEL}\( *+(?:\w{{1,20}}+: *+(?=\d+:))?(?P<pid>\d++)(?:: *+\w++)?\)",
    )
)
_LONG_HEADER = re.compile(
    rf"\[ ++{_WHEN} *+{_UID}(?P<pid>\d++): *+\w++ {_LEVEL}/(?P<tag>[^\]]*+)\]", re.ASCII
)
_STACK_FRAME = re.compile(r"at [\w$.<>-]++\(")
_TAG_AT_END = re.compile(r"  \((?P<tag>[^()]{1,100})\)$")


def messages(text: str) -> Iterator[tuple[str | None, str]]:
    """Each line with its process id, where the log has one. Other tags are left out, except for a crash."""
    _check_size(text)
    if '"logcatMessages"' in text and text.lstrip("\ufeff \t\r\n").startswith("{"):
        text = _from_studio_export(text)
        _check_size(text)
    pid, tag, is_ours, is_long_format = None, None, True, False
    throwing: set[tuple[str | None, str | None]] = set()  # An app logs the runtime's exception under any tag.
    for match in re.finditer(r"[^\r\n]+", text):
        line = match[0] if len(match[0]) <= _HEAD + _TAIL else match[0][:_HEAD] + match[0][-_TAIL:]
        line = _COLOUR.sub("", line).encode(errors="replace").decode().translate(_SPACES)
        start = line[:_PREFIX_WIDTH]
        header = _LONG_HEADER.match(start)
        prefix = header or next(filter(None, (pattern.match(start) for pattern in _PREFIXES)), None)
        if prefix:
            line, is_long_format = line[prefix.end() :], bool(header)
            tag = prefix.groupdict().get("tag")
            if tag is None and (suffix := _TAG_AT_END.search(line)):
                line, tag = line[: suffix.start()], suffix["tag"]
            pid, is_ours = prefix["pid"], tag is None or bool(_OUR_TAG.search(tag))
        elif not (is_long_format or line[:1].isspace()):  # Those continue the message above.
            pid, tag, is_ours = None, None, True
        message = line.strip()
        if EXCEPTION.search(message):
            throwing.add((pid, tag))
        elif _STACK_FRAME.match(message):
            throwing.discard((pid, tag))
            continue
        if message and (is_ours or (pid, tag) in throwing or CRASH.match(message)):
            yield pid, message


def _check_size(text: str) -> None:
    lines = text.count("\n") + text.count("\r") - text.count("\r\n")
    if len(text) > MAX_LOG_BYTES or lines > MAX_LOG_LINES:
        raise InputError(
            f"the log is past the limit of {MAX_LOG_BYTES >> 20} MiB or {MAX_LOG_LINES:,} lines. "
            "Save only these tags: adb logcat -d -s tflite litert libc AndroidRuntime."
        )


def _from_studio_export(text: str) -> str:
    """A .logcat file, in logcat's own long format."""
    try:
        return "\n".join(
            f"[ 0.000 {entry['header']['pid']}:0 I/{entry['header']['tag']} ]\n{entry['message']}"
            for entry in json.loads(text.lstrip("\ufeff"))["logcatMessages"]
        )
    except (ValueError, KeyError, TypeError, RecursionError) as cause:
        raise InputError("this Android Studio export is damaged. Export it again.") from cause
