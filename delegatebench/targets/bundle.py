"""The part of our code that a real engine's worker needs."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_SHARED = ("errors.py", "files.py", "notices.py", "termination.py")


def sources() -> list[Path]:
    return [*(_PACKAGE / name for name in _SHARED), *sorted((_PACKAGE / "runtime").glob("*.py"))]
