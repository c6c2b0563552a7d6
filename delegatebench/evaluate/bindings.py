"""The same model under the plainer configs that checks need."""

from dataclasses import replace

from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config


def reference_binding(binding: Binding) -> Binding:
    kept = {name: getattr(binding.config, name) for name in ("threads", "signature", "inputs", "context")}
    return replace(binding, config=Config(backend="cpu", **kept))


def without_caches(config: Config) -> Config:
    """The config with no weight cache, since an edited model must not use the original's."""
    start_up = {o.name: o.default for o in config.delegate.options if o.changes[:1] == (Effect.START_UP,)}
    return Config.model_validate(config.to_dict() | {"options": config.options | start_up})
