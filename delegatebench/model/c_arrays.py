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

# "TFL3", however it is spelled. These find the models that cannot be read, so that none is passed over.
_MARK_IN_LIST = re.compile(
    r",\W*?"
    + r"[ul]*+\W+?".join(f"(?:0x0*{c:x}|{c}|0{c:o}|0b0*{c:b}|'{c:c}')" for c in b"TFL3")
    + r"|0x334c4654|0x4654\W+0x334c",
    re.I,
)
_MARK_IN_STRING = re.compile(
    r'"(?:\\x\w\w?|\\\d{1,3}|\\?[^"\n]){3}\\(?:x0{1,2}|0{1,3})'
    + "".join(rf'(?:"\s*+"|\\\n)?(?:\\x{c:x}|\\{c:o}|{c:c})' for c in b"TFL3"),
    re.I,
)
_MOST_HEAD_CHARS = 2000
_DIRECTIVE_OR_CAST = re.compile(r"#[^\n]*|\([a-z][\w\s:]*+\)")
_INCLUDED = re.compile(r"(?:\]|=)\s*+(\{)\s*+#\s*+(?:include|embed)\b")
_BYTE_TYPE = re.compile(r"\b(?:char|u?int8_t|byte)\b")
_WIDE_TYPE = re.compile(r"\b(?:short|int|long|unsigned|float|double|wchar_t|(?:u?int|char)(?:16|32|64)_t)\b")


def models_in(source: str) -> dict[str, memoryview]:
    """By their arrays' names. Other arrays, such as test data, are passed over."""
    code = _NOT_CODE.sub(_blanked, re.sub("\r\n?", "\n", source))
    if included := _INCLUDED.search(code):
        name, _ = _declared_before(code, included.start(1))
        raise ModelError(f'the array "{name}" is filled from another file. Name that file instead.')
    models: dict[str, memoryview] = {}
    declarations: dict[str, str] = {}
    for found in _LIST.finditer(code):
        is_readable = _starts_a_model(code, *found.span(1))
        head = code[found.start(1) : min(found.end(1), found.start(1) + _MOST_HEAD_CHARS)]
        if not is_readable and not _MARK_IN_LIST.search(_DIRECTIVE_OR_CAST.sub(" ", head)):
            continue
        name, declaration = _declared_before(code, found.start())
        _refuse_wide_type(name, declaration)
        if not found[2]:
            raise ModelError(f'the array "{name}" has no closing brace, so the file is cut off.')
        if name in models:
            raise ModelError(f'it defines the model "{name}" twice. Keep one: #if is not followed.')
        data = bytes(_values(code, *found.span(1)))
        if is_readable:  # Otherwise it only holds the identifier somewhere else.
            models[name], declarations[name] = memoryview(data), declaration
    for name, declaration in declarations.items():
        _check_sizes(name, declaration, len(models[name]), code)
    if not models and _starts_a_model(code, 0, len(code)):  # `xxd -i < FILE` writes only the numbers.
        return {"model": memoryview(bytes(_values(code, 0, len(code))))}
    if not models:
        raise ModelError(_why_none(code))
    return models


def _blanked(found: re.Match[str]) -> str:
    """A comment or a string, as the line ends in it."""
    if _MARK_IN_STRING.match(found.string, found.start()):
        line = found.string.count("\n", 0, found.start()) + 1
        raise ModelError(f"line {line} has a model as a string. Write it as bytes in braces, with `xxd -i`.")
    return " " + "\n" * found[0].count("\n")


def _refuse_wide_type(name: str, declaration: str) -> None:
    words = re.sub(r"\([^()]*+\)", " ", declaration)  # As in alignas(int).
    if not _BYTE_TYPE.search(words) and (wide := _WIDE_TYPE.findall(words)):
        raise ModelError(
            f'the elements of "{name}" are {" ".join(wide)}, which is wider than a byte. Use unsigned char.'
        )


def _check_sizes(name: str, declaration: str, count: int, code: str) -> None:
    """An array that is declared longer than its values ends in zeros, which do no harm."""
    stated = re.search(rf"\b{name}\s*+\[([^\]]++)\]|,([^,<>]++)>\s*+{name}\b", declaration)
    size = _integer(stated[1] or stated[2]) if stated else None
    if size is not None and size < count:
        raise ModelError(f'the array "{name}" is declared with {size:,} bytes, but has {count:,} values.')
    for found in re.finditer(rf"({name}(?<!\w{name})_(?:len|length|size))\s*+[={{]([^;{{}}]++)", code):
        if (length := _integer(found[2])) is not None and length not in (count, size):
            raise ModelError(f'{found[1]} is {length:,}, but the array "{name}" has {count:,} bytes.')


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
    value = _integer(text)
    return value % 256 if value is not None and -128 <= value < 256 else None


def _integer(text: str) -> int | None:
    if not (number := _NUMBER.fullmatch(text.strip().lower())):
        return None
    sign, digits = number.groups()
    return int(sign + digits, 8 if digits.isdigit() and digits.startswith("0") else 0)


def _declared_before(code: str, brace: int) -> tuple[str, str]:
    """The array's name, and its whole declaration."""
    statement = code[max(0, brace - _MOST_DECLARATION_CHARS) : brace].rpartition(";")[2]
    lines = (line for line in statement.splitlines() if not line.lstrip().startswith("#"))
    text = re.sub(r"\[\[.*?\]\]", ";", " ".join(lines))
    found = _NAME.search(text)
    return found[1] or found[2] if found else "model", re.split("[{}]", text.rstrip("{ \t"))[-1]


def _why_none(code: str) -> str:
    if declared := re.search(r"\bextern\b[\w\s:]{1,200}?\b(\w++)\s*+\[", code):
        return f'it only declares "{declared[1]}". Name the .cc or .c file that holds the array\'s bytes.'
    return 'no array in it is a TFLite model: none is a list of bytes in braces with "TFL3" as bytes 4 to 7.'
