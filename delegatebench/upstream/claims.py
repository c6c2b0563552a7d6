"""Which backend one of upstream's switches stands for. Several may claim the same one."""

from collections.abc import Iterator, Sequence

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE, Backend
from delegatebench.backends.registry import get_backend, ranked_backends
from delegatebench.upstream.benchmark_flags import SETTINGS_FLAG, SWITCHES


def claimants(switch: str) -> list[Backend]:
    return [backend for backend in ranked_backends() if switch in backend.upstream.switches]


def most_general(backends: Sequence[Backend]) -> Backend:
    """The one that is meant when nothing tells them apart."""
    return min(backends, key=lambda backend: bool(backend.upstream.telltales))


def backend_of(switch: str) -> str:
    """A delegate that has no backend goes by upstream's name for it."""
    backends = claimants(switch)
    return most_general(backends).name if backends else SWITCHES[switch].lower()


def host_backend_of(switch: str) -> str:
    """The one that this host's runtime has, where several share the switch."""
    return next((each.name for each in claimants(switch) if each.attachment), backend_of(switch))


def switch_of(backend: Backend) -> str | None:
    """A delegate that has settings and no flag of its own is loaded through a settings file."""
    if backend.upstream.switches:
        return backend.upstream.switches[0]
    return SETTINGS_FLAG if backend.upstream.delegate and backend.name != CPU else None


def choice_notes(what: str, chosen: Backend, backends: Sequence[Backend]) -> Iterator[str]:
    if others := [
        f"--backend {each.name} reads it as {each.name}." for each in backends if each is not chosen
    ]:
        yield f"{what} was read as {chosen.name}. {' '.join(others)}"


def name_if_shared(backend: Backend) -> str | None:
    """The --backend that reads its export back, where the export could also be another backend's."""
    own, others = backend.upstream, [each.upstream for each in ranked_backends() if each is not backend]
    shares_switch = any(set(own.switches) & set(other.switches) for other in others)
    shares_settings = own.delegate and any(own.delegate == other.delegate for other in others)
    return backend.name if shares_switch or shares_settings else None


ANY_LIBRARY = backend_of(SETTINGS_FLAG)
DEFAULT_SWITCH = get_backend(DEFAULT_DELEGATE).upstream.switches[0]
