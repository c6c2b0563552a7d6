"""Which delegate a log means by a name."""

from typing import NamedTuple

from delegatebench.backends.registry import backend_names, get_backend, ranked_backends
from delegatebench.upstream.claims import ANY_LIBRARY, backend_of, host_backend_of, switch_of


class Identity(NamedTuple):
    backend: str
    title: str | None = None  # Where the backend's name does not say which delegate it is.


ACCELERATOR = Identity(host_backend_of("use_gpu"))
CLASSIC_GPU = Identity(backend_of("use_gpu"))
ANY_NPU = Identity("npu", "NPU")  # Every vendor's plugin runs behind this one.
NPU_SWITCH = "use_npu"
# Delegates that have no backend, by a part of their name or their library's.
_OTHERS = {
    "nnapi": Identity("nnapi", "NNAPI"),
    "dispatch": ANY_NPU,
    "qnn": Identity(ANY_LIBRARY, "Qualcomm QNN"),
    "vxdelegate": Identity(ANY_LIBRARY, "VeriSilicon VX"),
    "edgetpu": Identity(ANY_LIBRARY, "Edge TPU"),
    "armnn": Identity(ANY_LIBRARY, "Arm NN"),
    "ethosu": Identity(ANY_LIBRARY, "Arm Ethos-U"),
    "neutron": Identity(ANY_LIBRARY, "NXP Neutron"),
}
_BY_PART = _OTHERS | {
    part: Identity(backend.name) for backend in ranked_backends() for part in backend.upstream.log_names
}
# A log may name a delegate only by the flag that loaded it. This is the backend that the flag stands for.
_BY_FLAG = {each.name: backend_of(switch) for each in ranked_backends() if (switch := switch_of(each))}


def identify(name: str) -> Identity:
    """The longest part that matches decides. A name that nobody claims is a library's."""
    spellings = name.lower(), name.lower().translate(dict.fromkeys(b" _-"))
    parts = (part for part in _BY_PART if any(part in spelling for spelling in spellings))
    return _BY_PART.get(max(parts, key=len, default=""), Identity(ANY_LIBRARY))


def family(backend: str) -> str:
    """The same for all backends that one flag loads."""
    return _BY_FLAG.get(backend, backend)


def title_of(backend: str) -> str | None:
    if backend in backend_names():
        return None if backend == ANY_LIBRARY else get_backend(backend).title
    return next((each.title for each in _OTHERS.values() if each.backend == backend), None)
