"""What this machine's BLAS is good at."""

from functools import cache

from threadpoolctl import ThreadpoolController

_HAVE_SMALL_KERNELS = {"SkylakeX", "Cooperlake", "SapphireRapids"}


@cache
def prefers_small_products() -> bool:
    """Whether it multiplies small matrices where they lie, without first repacking them."""
    libraries = ThreadpoolController().select(internal_api="openblas").lib_controllers
    return any(library.architecture in _HAVE_SMALL_KERNELS for library in libraries)
