"""Mapping a file read-only, or saying why that cannot be done."""

import mmap
import os
import stat
from typing import IO

from delegatebench.errors import ModelError
from delegatebench.model.limits import MAX_FILE_BYTES, check_limit
from delegatebench.model.streaming import MappedFile


def map_file(file: str) -> memoryview:
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            kind = "a directory" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ModelError(f"this is {kind}. Name a .tflite file.")
        if status.st_size == 0:
            raise ModelError("the file is empty.")
        check_limit(status.st_size, MAX_FILE_BYTES, "bytes")
        with open(file, "rb") as stream:
            return map_open_file(stream)
    except OSError as cause:
        raise ModelError(f"{cause.strerror}.") from cause


def map_open_file(stream: IO[bytes]) -> memoryview:
    mapping = MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.status = os.fstat(stream.fileno())
    return memoryview(mapping)
