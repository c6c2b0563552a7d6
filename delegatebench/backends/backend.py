"""A backend is static knowledge of one delegate; it needs no hardware."""

import importlib.util
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import Any

from delegatebench.backends.compiler import Compiler
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.backends.policy import Policy
from delegatebench.backends.rules import RuleSet, Scope
from delegatebench.backends.sdk import Sdk
from delegatebench.backends.upstream import Upstream
from delegatebench.model import Model, Node, Tensor
from delegatebench.notices import Notice

LITERT_REVISION = "google-ai-edge/LiteRT f67457790c9c"
CPU = "cpu"  # The builtin kernels.
DEFAULT_DELEGATE = "xnnpack"  # The runtime applies it unasked.


class Attachment(Enum):
    """How the real delegate gets into the runtime."""

    LINKED = auto()  # It is part of libLiteRt.
    ACCELERATOR = auto()  # LiteRT loads it, for a compiled model.
    LIBRARY = auto()  # The user's own library, from `options.library`.


class Lifecycle(StrEnum):
    """What its makers say of it."""

    CURRENT = "current"
    EXPERIMENTAL = "experimental"
    DEPRECATED = "deprecated"


@dataclass(frozen=True)
class Backend:
    name: str
    title: str
    engines: tuple[str, ...]  # Those that can run it, on a host that has what they need.
    revision: str | None = None  # The upstream source that the rules follow.
    lifecycle: Lifecycle = Lifecycle.CURRENT
    only_when_named: bool = False  # `coverage` leaves it out without --config.
    options: tuple[Option, ...] = ()
    rules: RuleSet | None = None  # None: there is nothing to predict.
    narrowed_by: str | None = (
        None  # Who may refuse more than the rules do, which makes a plan an upper bound.
    )
    compiler: Compiler | None = None  # The vendor's, which decides in place of rules where it is installed.
    integer_only: bool = False  # `optimize` gives it a model that is all int8.
    float_only: bool = False  # It computes in float whatever the file stores, so int8 wins it no time.
    sdk: Sdk | None = None  # What `sdk install` fetches for that compiler.
    # The engine that runs it in LiteRT's place. It takes whole models, and its time here means nothing.
    own_engine: str | None = None
    policy: Policy = field(default_factory=Policy)
    fallback: str = DEFAULT_DELEGATE
    numerics: Callable[[Model, OptionValues], Numerics] = lambda model, options: Numerics()
    # Limits of the prediction, and traps in these option values.
    notices: Callable[[Model, OptionValues], Iterable[Notice]] = lambda model, options: ()
    # Why this host's build of the delegate fails on a node that it takes, with the next step.
    host_fault: Callable[[Node, Scope], str | None] = lambda node, scope: None
    # Whether the real delegate never writes this tensor, so that making it an output shows only garbage.
    cannot_show: Callable[[Tensor, Scope], bool] = lambda tensor, scope: False
    attachment: Attachment | None = None
    takes_every_option: bool = False  # The real delegate is given even those that act only on a device.
    # Where these options keep packed weights.
    cache_file: Callable[[OptionValues], str | None] = lambda options: None
    # What a default sweep tries, given whether the model is float: each option's values, by their labels.
    sweep_axes: Callable[[OptionValues, bool], dict[str, dict[str, Any]]] = lambda options, is_float: {}

    @cached_property
    def upstream(self) -> Upstream:
        module = f"{__package__}.{self.name.replace('-', '_')}.upstream"
        return importlib.import_module(module).UPSTREAM if importlib.util.find_spec(module) else Upstream()

    @property
    def observed_only(self) -> bool:
        return "numpy" not in self.engines

    @property
    def asks_compiler(self) -> bool:
        """Without rules to stand in, a compiler that is missing is an error."""
        return self.compiler is not None and (self.rules is None or self.compiler.is_installed)

    @property
    def runs_on_cpu(self) -> bool:
        """Wherever it runs at all on this host; a library or an accelerator may wait for other hardware."""
        return self.attachment in (None, Attachment.LINKED)

    def changed_options(self, values: OptionValues) -> list[Option]:
        return [option for option in self.options if values[option.name] != option.default]

    def diagnostics(self, values: OptionValues, where: Where) -> list[str]:
        """The diagnostic options that are on, and that `where` answers in the device's place."""
        changed = self.changed_options(values)
        return [o.name for o in changed if Effect.DIAGNOSTICS in o.changes and where in o.acts_on]

    def default_options(self) -> OptionValues:
        return {option.name: option.default for option in self.options}
