"""Holding BLAS to a thread count while our kernels run, and no longer."""

import threading
from functools import cache
from typing import Any, ClassVar

from threadpoolctl import ThreadpoolController


@cache
def _blas_libraries() -> list[Any]:
    libraries: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
    return libraries


class BlasThreads:
    """A reusable context manager, far cheaper to enter than threadpoolctl's own.

    The count belongs to the process, so the host's is put back by the last session to leave.
    """

    _lock: ClassVar = threading.Lock()
    _host_counts: ClassVar[dict[Any, int]] = {}  # Of the libraries that were changed.
    _running: ClassVar[int] = 0

    def __init__(self, count: int) -> None:
        self._count, self._libraries = count, _blas_libraries()

    def __enter__(self) -> None:
        with self._lock:
            BlasThreads._running += 1
            for library in self._libraries:
                if (current := library.get_num_threads()) != self._count:
                    self._host_counts.setdefault(library, current)
                    library.set_num_threads(self._count)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            BlasThreads._running -= 1
            while self._host_counts and not self._running:
                library, count = self._host_counts.popitem()
                library.set_num_threads(count)
