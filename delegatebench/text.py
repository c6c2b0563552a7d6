"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Escape codes, line breaks and direction marks in a name are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
