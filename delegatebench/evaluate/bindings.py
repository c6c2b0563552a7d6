"""The same model under the plainer configs that checks need."""

from dataclasses import replace
from typing import Any

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.inputs.feeds import Retyped, feed_of
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.model import Model

_FP16 = {"flags": ["qs8", "qu8", "force_fp16"]}


def reference_binding(binding: Binding) -> Binding:
    return replace(binding, config=_plain(binding.config, "cpu"))


def on_default_delegate(config: Config, *, in_fp16: bool = False) -> Config:
    return _plain(config, DEFAULT_DELEGATE, options=_FP16 if in_fp16 else {})


def _plain(config: Config, backend: str, **more: Any) -> Config:
    kept = {name: getattr(config, name) for name in ("threads", "signature", "inputs", "context")}
    return Config(backend=backend, **kept, **more)


def without_caches(config: Config) -> Config:
    """The config with no weight cache, since an edited model must not use the original's."""
    start_up = {o.name: o.default for o in config.delegate.options if o.changes[:1] == (Effect.START_UP,)}
    return Config.model_validate(config.to_dict() | {"options": config.options | start_up})


def with_model(binding: Binding, model: Model) -> Binding:
    """An edit of its model, whose inputs may have other types. They get the same real values."""
    changed = replace(binding, model=model)
    pairs = list(zip(binding.input_tensors, changed.input_tensors, strict=True))
    if all(old.dtype is new.dtype for old, new in pairs):
        return changed
    given = {n: to_stored(to_real(value, pairs[n][0]), pairs[n][1]) for n, value in binding.given.items()}
    changed, feed = replace(changed, given=given), feed_of(binding)
    return replace(changed, data=feed and Retyped(changed, feed))
