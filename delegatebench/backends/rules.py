"""A support rule is one declaration that yields the verdict, the message, the JSON and the docs row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias, TypeVar

from delegatebench.backends.options import OptionValues
from delegatebench.errors import ModelError
from delegatebench.model import Model, Node, OpKind, Subgraph, Tensor

Fact = TypeVar("Fact")

# The names of two kinds of later failure start with these, as in gpu.wrong_result.dense_input.
WRONG_RESULT = "wrong_result"  # The node runs, and its output is wrong.
NO_FALLBACK = "no_fallback"  # The delegate leaves the node, and nothing else may run it.
# And these two, for a failure of the whole model that no node is to blame for.
DOES_NOT_COMPILE, DOES_NOT_LOAD = "does_not_compile", "does_not_load"


@dataclass(frozen=True)
class Scope:
    """What a rule may look at besides its node."""

    model: Model
    subgraph: Subgraph
    options: OptionValues
    persistent: frozenset[int] = frozenset()
    _facts: dict[object, Any] = field(default_factory=dict)

    def is_persistent(self, tensor: Tensor) -> bool:
        """Computed once by the CPU kernels' Prepare (kTfLitePersistentRo)."""
        return tensor.index in self.persistent

    def derived(self, derive: Callable[["Scope"], Fact]) -> Fact:
        """A fact about the whole subgraph, worked out once."""
        if derive not in self._facts:
            self._facts[derive] = derive(self)
        fact: Fact = self._facts[derive]
        return fact


class Fix(str):
    """A fix that names TensorFlow's tools, with the words for a model that came from PyTorch."""

    pytorch: str

    def __new__(cls, text: str, pytorch: str | None = None) -> Self:
        fix = super().__new__(cls, text)
        fix.pytorch = pytorch or text
        return fix


def fitted(fix: str, model: Model | None) -> str:
    return fix.pytorch if isinstance(fix, Fix) and model and model.is_from_pytorch else str(fix)


class ConverterFix(Fix):
    """A fix that is one converter setting, so that one change serves any number of ops and rules."""


@dataclass(frozen=True, slots=True)
class Violation:
    found: str
    fix: str | None = None  # Where this node allows better advice than the rule's.


@dataclass(frozen=True, slots=True)
class Reason:
    rule: str
    message: str
    fix: str

    @property
    def backend(self) -> str:
        return self.rule.partition(".")[0]

    @property
    def family(self) -> str:
        """The start of the rule's name: "conv", for example.conv.stride."""
        return self.rule.partition(".")[2].partition(".")[0]


@dataclass(frozen=True, slots=True)
class Verdict:
    refusals: tuple[Reason, ...] = ()
    cautions: tuple[Reason, ...] = ()  # Accepted, but known to fail later or to give a wrong result.
    undecided: bool = False  # The refusals say why we cannot tell.
    lacks_op: bool = False
    one_converter_fix: bool = False  # The same converter setting is the fix for every refusal.


_ACCEPTED = Verdict()
Check: TypeAlias = Callable[[Node, Scope], Violation | None]


@dataclass(frozen=True)
class Rule:
    id: str
    requires: str  # Completes "requires that ...".
    fix: str
    upstream: str  # File and function.
    ops: tuple[OpKind, ...] | None = None  # None: every op that the delegate knows.
    check: Check | None = None  # None: a policy cites it.
    fails_later: bool = False

    def fix_for(self, violation: Violation) -> str:
        return violation.fix or self.fix

    def reason(self, violation: Violation, model: Model | None = None) -> Reason:
        message = f"Requires that {self.requires}; {violation.found}."
        return Reason(self.id, message, fitted(self.fix_for(violation), model))


def _refused(broken: list[tuple[Rule, Violation]], model: Model, *, lacks_op: bool = False) -> Verdict:
    fix, *other_fixes = {rule.fix_for(violation) for rule, violation in broken}
    return Verdict(
        tuple(rule.reason(violation, model) for rule, violation in broken),
        lacks_op=lacks_op,
        one_converter_fix=isinstance(fix, ConverterFix) and not other_fixes,
    )


class RuleSet:
    """A delegate's predicate: the ops that it knows, and the rules that they must all pass.

    A rule is declared by a name such as "conv.stride". Its id puts the backend's name before that.
    """

    def __init__(
        self,
        backend: str,
        ops: Iterable[OpKind],
        *,
        upstream: str,
        substitute: Callable[[Node, Scope], str | None] = lambda node, scope: None,
        as_seen: Callable[[Node, Scope], Node | None] = lambda node, scope: node,
    ) -> None:
        """`substitute` gives the fix for an op that the delegate lacks, where it knows a good one.

        `as_seen` gives the node that the rules check in a node's place, or None if it passes them all.
        """
        self.backend = backend
        self.ops = frozenset(ops)
        self.upstream = upstream
        self.rules: dict[str, Rule] = {}
        self._substitute = substitute
        self._as_seen = as_seen
        self._checks: dict[OpKind, list[Rule]] = {kind: [] for kind in self.ops}
        self._known_op = self.cited(
            "op",
            requires="the delegate implements the op",
            fix="Express it with ops that the delegate has, or use a delegate that has it.",
        )
        self._well_formed = self.cited(
            "malformed",
            requires="the node has the operands that its op calls for",
            fix="Convert the model again; the delegate's answer for this node is undefined.",
        )

    def cited(
        self, name: str, *, requires: str, fix: str, upstream: str | None = None, fails_later: bool = False
    ) -> Rule:
        """A rule that no single node's check decides."""
        return self._add(
            Rule(f"{self.backend}.{name}", requires, fix, upstream or self.upstream, fails_later=fails_later)
        )

    def rule(
        self,
        name: str,
        *,
        ops: Iterable[OpKind] | None = None,
        requires: str,
        fix: str,
        upstream: str | None = None,
        fails_later: bool = False,
    ) -> Callable[[Check], Check]:
        id, kinds = f"{self.backend}.{name}", None if ops is None else tuple(ops)

        def declare(check: Check) -> Check:
            self._add(Rule(id, requires, fix, upstream or self.upstream, kinds, check, fails_later))
            return check

        return declare

    def under(self, backend: str) -> "RuleSet":
        """The same predicate with another backend's ids. That backend may then add rules of its own."""
        twin = RuleSet(
            backend, self.ops, upstream=self.upstream, substitute=self._substitute, as_seen=self._as_seen
        )
        for rule in self.rules.values():
            if rule not in (self._known_op, self._well_formed):
                twin.adopt(self, rule.id.removeprefix(f"{self.backend}."))
        return twin

    def adopt(self, other: "RuleSet", name: str, *, ops: Iterable[OpKind] | None = None) -> Rule:
        """Declares one of another set's rules here too, for the same ops unless `ops` says otherwise."""
        rule = other.rules[f"{other.backend}.{name}"]
        return self._add(
            replace(rule, id=f"{self.backend}.{name}", ops=rule.ops if ops is None else tuple(ops))
        )

    def lacking(self, node: Node, scope: Scope) -> Verdict:
        """For a node whose op the delegate does not have."""
        lacking = Violation(f"it has no {node.label}", self._substitute(node, scope))
        return _refused([(self._known_op, lacking)], scope.model, lacks_op=True)

    def judge(self, node: Node, scope: Scope) -> Verdict:
        """Every rule that the node breaks, not the first."""
        if node.kind not in self.ops:
            return self.lacking(node, scope)
        if (seen := self._as_seen(node, scope)) is None:
            return _ACCEPTED
        broken: list[tuple[Rule, Violation]] = []
        cautions: list[Reason] = []
        unchecked = None
        for rule in self._checks[node.kind]:
            try:
                violation = rule.check and rule.check(seen, scope)
            except (ModelError, IndexError):  # A missing operand or dimension; usually another rule says so.
                unchecked = rule
                continue
            if violation and rule.fails_later:
                cautions.append(rule.reason(violation, scope.model))
            elif violation:
                broken.append((rule, violation))
        if broken:
            return _refused(broken, scope.model)
        if unchecked:
            reason = self._well_formed.reason(Violation(f"{unchecked.id} cannot be checked"))
            return Verdict((reason,), undecided=True)
        return Verdict(cautions=tuple(cautions)) if cautions else _ACCEPTED

    def _add(self, rule: Rule) -> Rule:
        if self.rules.setdefault(rule.id, rule) is not rule:
            raise ValueError(f"rule {rule.id} is declared twice")
        if rule.check:
            for kind in self.ops if rule.ops is None else rule.ops:
                self._checks[kind].append(rule)
        return rule
