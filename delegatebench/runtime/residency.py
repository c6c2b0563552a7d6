"""What this process has in memory, by where it comes from. Only Linux says."""

import re
from collections.abc import Container
from contextlib import suppress

_MAPPING = re.compile(
    rb"^\w+-\w+ (\S+) \S+ \S+ (\d+).*\n(?:.*\n)*?Rss: +(\d+) kB\n(?:.*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)


def resident_bytes(model_inodes: Container[int] = ()) -> dict[str, int] | None:
    """Pages of the model's file, pages of libraries, and all the rest, which is `data`."""
    with suppress(OSError), open("/proc/self/smaps", "rb") as file:
        mappings = [
            (b"x" in access, int(inode), int(resident), int(anonymous))
            for access, inode, resident, anonymous in _MAPPING.findall(file.read())
        ]
        libraries = {inode for is_code, inode, _, _ in mappings if is_code and inode}
        sizes = {"model": 0, "code": 0, "data": 0}
        for _, inode, resident, anonymous in mappings:
            kind = "model" if inode in model_inodes else "code" if inode in libraries else "data"
            sizes[kind] += 1024 * (resident - anonymous)
            sizes["data"] += 1024 * anonymous
        return sizes if mappings else None
    return None
