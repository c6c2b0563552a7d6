"""`rules`: the backends' declarations, as data."""

from enum import IntFlag
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from delegatebench.backends.backend import CPU, Backend
from delegatebench.backends.options import Option
from delegatebench.backends.registry import backend_names, get_backend, ranked_backends
from delegatebench.backends.rules import Rule
from delegatebench.errors import UsageError, suggest
from delegatebench.partitioning.core_rules import CORE_RULES
from delegatebench.records import Record
from delegatebench.results.report import Envelope
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.ordering import MOVE_FIRST
from delegatebench.rewrite.shaping import FREEZE

REWRITES = "rewrites"


class RuleEntry(Record):
    id: str
    ops: tuple[str, ...] | None  # None: any op.
    requires: str
    fix: str
    upstream: str
    fails_later: bool


class OptionEntry(Record):
    name: str
    values: str
    default: Any
    default_flags: str | None = None  # The default by name, for a set of flags.
    upstream: str
    doc: str
    changes: tuple[str, ...]
    acts_on: tuple[str, ...]


class BackendEntry(Record):
    name: str
    title: str
    revision: str | None
    placement: str
    engines: tuple[str, ...]
    ops: tuple[str, ...]
    rules: tuple[RuleEntry, ...]
    options: tuple[OptionEntry, ...]


class RewriteEntry(Record):
    id: str
    pattern: str
    replacement: str
    exactness: str
    optimize_only: bool = False  # It cures no refusal, and is kept where it is measured to be faster.


class Catalog(Envelope):
    command: str = "rules"
    backends: tuple[BackendEntry, ...] = ()
    rules: tuple[RuleEntry, ...] = ()  # Those asked for by id, or else those that hold for every delegate.
    rewrites: tuple[RewriteEntry, ...] = ()


def catalog(subject: str | None = None) -> Catalog:
    """Everything, one backend, rewrites, or the rules whose id is `subject` or starts with it."""
    if subject is None:
        backends = sorted(map(get_backend, backend_names()), key=lambda backend: backend.rules is None)
        return Catalog(
            backends=tuple(map(_backend, backends)), rules=tuple(map(_rule, CORE_RULES)), rewrites=_rewrites()
        )
    wanted = subject.strip().strip("[]").lower()
    if wanted in backend_names():
        return Catalog(backends=(_backend(get_backend(wanted)),))
    if rewrites := [each for each in _rewrites() if wanted in (REWRITES, each.id)]:
        return Catalog(rewrites=tuple(rewrites))
    every = [*CORE_RULES, *(rule for backend in ranked_backends() for rule in _rules_of(backend))]
    exact = [rule for rule in every if rule.id == wanted]
    if found := exact or [rule for rule in every if rule.id.startswith(f"{wanted}.")]:
        return Catalog(rules=tuple(map(_rule, found)))
    hint = suggest(
        wanted, [*backend_names(), REWRITES, *(rule.id for rule in every), *(each.id for each in _rewrites())]
    )
    raise UsageError(f'"{subject}" is neither a backend nor a rule. {hint}')


def _rewrites() -> tuple[RewriteEntry, ...]:
    every = sorted((FREEZE, MOVE_FIRST, *all_rewrites()), key=lambda each: each.id)
    for_speed = {each.id for each in all_rewrites() if each.trigger is Trigger.SPEED}
    return tuple(
        RewriteEntry(
            id=each.id,
            pattern=each.pattern,
            replacement=each.replacement,
            exactness=each.exactness,
            optimize_only=each.id in for_speed,
        )
        for each in every
    )


def _rules_of(backend: Backend) -> list[Rule]:
    static = backend.rules.rules.values() if backend.rules else ()
    rules = {rule.id: rule for rule in (*static, *(backend.compiler.rules if backend.compiler else ()))}
    return [rules[id] for id in sorted(rules)]


def _placement(backend: Backend) -> str:
    if backend.rules:
        static = "upper bound" if backend.narrowed_by else "predicted"
        return f"compiled, or {static}" if backend.compiler else static
    return "compiled" if backend.compiler else "none" if backend.name == CPU else "observed"


def _backend(backend: Backend) -> BackendEntry:
    return BackendEntry(
        name=backend.name,
        title=backend.title,
        revision=backend.revision,
        placement=_placement(backend),
        engines=backend.engines,
        ops=tuple(sorted(map(str, backend.rules.ops))) if backend.rules else (),
        rules=tuple(map(_rule, _rules_of(backend))),
        options=tuple(map(_option, backend.options)),
    )


def _rule(rule: Rule) -> RuleEntry:
    ops = None if rule.ops is None else tuple(sorted(map(str, rule.ops)))
    return RuleEntry(
        id=rule.id,
        ops=ops,
        requires=rule.requires,
        fix=rule.fix,
        upstream=rule.upstream,
        fails_later=rule.fails_later,
    )


def _option(option: Option) -> OptionEntry:
    return OptionEntry(
        name=option.name,
        values=describe_type(option.type),
        default=option.default,
        default_flags=option.spelled(option.default) if option.is_flags else None,
        upstream=option.upstream,
        doc=option.doc,
        changes=option.changes,
        acts_on=option.acts_on,
    )


def describe_type(declared: Any) -> str:
    if get_origin(declared) is Literal:
        return ", ".join(get_args(declared))
    if get_origin(declared) is list:
        return f"list of {describe_type(get_args(declared)[0])}"
    if get_origin(declared) is dict:
        return "key: value lines"
    if issubclass(declared, IntFlag):
        return ", ".join(f"{name.lower()} ({int(flag):#x})" for name, flag in declared.__members__.items())
    return {bool: "true, false", int: "integer", str: "text", Path: "path"}[declared]
