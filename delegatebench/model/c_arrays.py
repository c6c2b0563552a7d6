"""Finding the models in C source, as `xxd -i` and TFLite Micro's generate_cc_arrays.py write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from delegatebench.errors import ModelError
from delegatebench.model.bundles import is_model

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?', re.S)
_LIST = re.compile(r"\{([^{}]{15,}+)(\}?)")
_ITEM = re.compile(r"[^,]*+,|[^,]++")
_NUMBER = re.compile(r"(?:\([\w\s:]++\))?\s*+([-+]?)(0x[0-9a-f]++|0b[01]++|0[0-7]*+|[1-9][0-9]{0,9})u?l{0,2}")
_NAME = re.compile(r"(\w++)\s*+\[(?!\[)|(\w++)\s*+=?[\s{]*+\Z")
_MOST_DECLARATION_CHARS = 500
_IDENTIFIER_END = 8


def models_in(source: str) -> dict[str, memoryview]:
    """By their arrays' names. Other arrays, such as test data, are passed over."""
    code = _NOT_CODE.sub(lambda found: " " + "\n" * found[0].count("\n"), re.sub("\r\n?", "\n", source))
    models: dict[str, memoryview] = {}
    for found in _LIST.finditer(code):
        if not _starts_a_model(code, *found.span(1)):
            continue
        name = _name_before(code, found.start())
        if not found[2]:
            raise ModelError(f'the array "{name}" has no closing brace, so the file is cut off.')
        if name in models:
            raise ModelError(f'it defines the model "{name}" twice. Keep one: #if is not followed.')
        models[name] = memoryview(bytes(_values(code, *found.span(1))))
    if not models and _starts_a_model(code, 0, len(code)):  # `xxd -i < FILE` writes only the numbers.
        return {"model": memoryview(bytes(_values(code, 0, len(code))))}
    if not models:
        raise ModelError(_why_none(code))
    return models


def _starts_a_model(code: str, start: int, end: int) -> bool:
    with suppress(ModelError):
        return is_model(memoryview(bytes(islice(_values(code, start, end), _IDENTIFIER_END))))
    return False


def _values(code: str, start: int, end: int) -> Iterator[int]:
    known: dict[str, int] = {}  # A file spells each byte in few ways.
    for item in _ITEM.finditer(code, start, end):
        text = item[0]
        if text not in known:
            if text.isspace():  # After a last comma.
                return
            if (value := _byte(text.removesuffix(",").strip())) is None:
                line = code.count("\n", 0, item.end() - len(text.lstrip())) + 1
                shown = " ".join(text.removesuffix(",")[:200].split())[:40]
                raise ModelError(
                    f'line {line} has "{shown}" where a byte belongs. Put commas between bytes of 0 to 0xff.'
                )
            known[text] = value
        yield known[text]


def _byte(text: str) -> int | None:
    if not (number := _NUMBER.fullmatch(text.lower())):
        return None
    sign, digits = number.groups()
    value = int(sign + digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
    return value % 256 if -128 <= value < 256 else None


def _name_before(code: str, brace: int) -> str:
    statement = code[max(0, brace - _MOST_DECLARATION_CHARS) : brace].rpartition(";")[2]
    lines = (line for line in statement.splitlines() if not line.lstrip().startswith("#"))
    found = _NAME.search(re.sub(r"\[\[.*?\]\]", ";", " ".join(lines)))
    return found[1] or found[2] if found else "model"


def _why_none(code: str) -> str:
    if declared := re.search(r"\bextern\b[\w\s:]{1,200}?\b(\w++)\s*+\[", code):
        return f'it only declares "{declared[1]}". Name the .cc or .c file that holds the array\'s bytes.'
    return 'no array in it is a TFLite model: none is a list of bytes in braces with "TFL3" as bytes 4 to 7.'
