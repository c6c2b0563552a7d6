"""The part of our code that a real engine's worker needs."""

import io
import zipfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_SHARED = ("codes.py", "errors.py", "files.py", "notices.py", "termination.py")
_MAIN = b"""import sys
from delegatebench.runtime.supervisor import supervise
sys.exit(supervise(*sys.argv[1:]))
"""


def sources() -> list[Path]:
    return [*(_PACKAGE / name for name in _SHARED), *sorted((_PACKAGE / "runtime").glob("*.py"))]


def bundle() -> bytes:
    """A zip that Python runs as a program. The same code always gives the same bytes."""
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources()}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in {"__main__.py": _MAIN, f"{_PACKAGE.name}/__init__.py": b"", **files}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()
