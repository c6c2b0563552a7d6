"""Every rewrite, in the order in which they are tried on a node."""

import importlib
import pkgutil
from functools import cache

from delegatebench.model import OpKind
from delegatebench.rewrite import families
from delegatebench.rewrite.declaration import DECLARED, EXACTNESS, Rewrite, Trigger

# Among rewrites of equal exactness, the families that change less come first. Any others follow, by name.
_PREFERRED = (
    *("operands", "constants", "views", "patterns", "layers", "slices", "joins", "ranks"),
    *("matmul", "calls", "formulas", "masks"),
)


@cache
def all_rewrites() -> tuple[Rewrite, ...]:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    return tuple(sorted(DECLARED, key=_turn))


def _turn(rewrite: Rewrite) -> tuple[bool, int, int, str]:
    family = rewrite.replace.__module__.rpartition(".")[2]
    place = _PREFERRED.index(family) if family in _PREFERRED else len(_PREFERRED)
    # Folding goes before all, since any other form of a node on constants would still run every time.
    return not rewrite.spreads, EXACTNESS.index(rewrite.exactness), place, family


@cache
def rewrites_for(kind: OpKind, trigger: Trigger) -> tuple[Rewrite, ...]:
    return tuple(
        each for each in all_rewrites() if each.trigger is trigger and (each.ops is None or kind in each.ops)
    )
