"""Every rewrite, in the order in which they are tried on a node."""

import importlib
from functools import cache

from delegatebench.model import OpKind
from delegatebench.rewrite.declaration import DECLARED, EXACTNESS, Rewrite, Trigger

# Among rewrites of equal exactness, the families that change less come first.
_FAMILIES = (
    *("operands", "constants", "views", "patterns", "layers", "slices", "joins", "ranks"),
    *("matmul", "composites", "formulas", "masks", "islands", "precision"),
)


@cache
def all_rewrites() -> tuple[Rewrite, ...]:
    modules = [importlib.import_module(f"{__package__}.families.{name}").__name__ for name in _FAMILIES]
    return tuple(
        sorted(
            DECLARED,
            key=lambda each: (EXACTNESS.index(each.exactness), modules.index(each.replace.__module__)),
        )
    )


@cache
def rewrites_for(kind: OpKind, trigger: Trigger) -> tuple[Rewrite, ...]:
    return tuple(
        each for each in all_rewrites() if each.trigger is trigger and (each.ops is None or kind in each.ops)
    )
