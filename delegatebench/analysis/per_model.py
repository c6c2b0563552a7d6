"""Facts about a model that every backend's prediction needs."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from delegatebench.model import Model

Fact = TypeVar("Fact")


def once_per_model(derive: Callable[[Model], Fact]) -> Callable[[Model], Fact]:
    """The fact must not refer to its model, or neither would ever be freed."""
    known: WeakKeyDictionary[Model, Fact] = WeakKeyDictionary()

    @wraps(derive)
    def derived(model: Model) -> Fact:
        if model not in known:
            known[model] = derive(model)
        return known[model]

    return derived
