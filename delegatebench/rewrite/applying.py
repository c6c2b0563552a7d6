"""One pass of rewrites over a model. A draft is kept if the backend would take its nodes."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from delegatebench.analysis.facts import MALFORMED
from delegatebench.config.schema import Config
from delegatebench.model import Model, Node, Op, Tensor
from delegatebench.model.editor import Editor
from delegatebench.partitioning.placer import NodeId
from delegatebench.rewrite.aliasing import add_copies
from delegatebench.rewrite.catalogue import rewrites_for
from delegatebench.rewrite.compiler_answers import CompilerAnswers
from delegatebench.rewrite.declaration import EXACTNESS, Exactness, Rewrite, Trigger
from delegatebench.rewrite.draft import Draft, Workbench, same_type, written
from delegatebench.rewrite.judging import Judge, broken_rules
from delegatebench.rewrite.preconditions import (
    NotApplicableError,
    OpenSizeError,
    PreconditionError,
    recognise,
    require,
)
from delegatebench.rewrite.sizes.guards import add_guards
from delegatebench.rewrite.sizes.inference import Axis, ModelSizes
from delegatebench.rewrite.versions import trips_old_runtimes

MOST_DEPTH = 4  # Of rewrites of the nodes that a rewrite made.
MOST_PATTERN_NODES = 12
_OLD_RUNTIMES = "runtime.old"  # In place of a backend's rule.


class Kind(NamedTuple):
    """Sites of one kind are kept or dropped together."""

    id: str
    op: str
    exactness: Exactness


@dataclass(frozen=True)
class Site:
    """One place that was rewritten."""

    node: NodeId
    op: str
    rewrites: tuple[Rewrite, ...]  # The first replaced the node; the others, nodes that this one made.
    absorbed: tuple[int, ...] = ()

    @property
    def exactness(self) -> Exactness:
        return max((each.exactness for each in self.rewrites), key=EXACTNESS.index)

    @property
    def kind(self) -> Kind:
        return Kind(self.rewrites[0].id, self.op, self.exactness)


@dataclass(frozen=True)
class Rewritable:
    """A model that is ready for rewrites: its tensors have the shapes that they run at."""

    model: Model
    config: Config
    frozen: Set[int] = frozenset()  # The entries whose inputs are held to their stored size.
    refused: Set[NodeId] = frozenset()
    peaks: Mapping[int, Mapping[int, float]] = field(default_factory=dict)  # By subgraph and tensor.
    is_lossy: bool = False
    untouched: Set[int] = frozenset()  # Subgraphs.
    other_configs: Sequence[Config] = ()  # The result is for their backends too.
    barred: Set[str] = frozenset()  # The ids of rewrites that are never tried.
    answers: Sequence[CompilerAnswers | None] = ()  # For each config, where its compiler is asked.

    @cached_property
    def judges(self) -> list[Judge]:
        return [Judge(*each) for each in zip_longest((self.config, *self.other_configs), self.answers)]

    @cached_property
    def sizes(self) -> ModelSizes:
        return ModelSizes(self.model, self.frozen)


@dataclass(frozen=True)
class NearMiss:
    """A rewrite whose pattern a refused node has, and the one thing that kept it from being used."""

    rewrite: str
    reason: str  # Completes "It would apply, but ...".
    needs_one_size: bool = False  # With frozen inputs, it does apply.


@dataclass(frozen=True)
class Choice:
    """Which of the rewrites that apply are made."""

    kinds: frozenset[Kind] | None = None  # None: all.
    skipped: frozenset[NodeId] = frozenset()


@dataclass(frozen=True)
class Applied:
    model: Model
    sites: tuple[Site, ...]
    origins: Mapping[NodeId, NodeId]  # For each node, the subject's node that it is or replaces.
    moves: tuple[NodeId, ...] = ()  # The subject's nodes that now run first.
    near_misses: Mapping[NodeId, NearMiss] = field(default_factory=dict)  # Of the subject's nodes that stay.


EVERYTHING = Choice()


class _Outcome(NamedTuple):
    results: list[Tensor]
    rewrites: list[Rewrite]
    absorbed: list[int]


class _Step(NamedTuple):
    """A draft whose own nodes are being cured."""

    node: Node
    rewrite: Rewrite


def apply_rewrites(subject: Rewritable, triggers: Sequence[Trigger], choice: Choice = EVERYTHING) -> Applied:
    model, sites, origins, misses = subject.model, list[Site](), {}, {}
    called = {index for graph in model.subgraphs for node in graph.nodes for index in node.called_subgraphs}
    # Callees first, so that a composite is inlined in its final form.
    for graph in sorted(model.subgraphs, key=lambda graph: graph.index not in called):
        rewriter = _rewritten(subject, model, graph.index, triggers, choice)
        sites += rewriter.sites
        for position, node in enumerate(rewriter.editor.schedule()):
            origins[graph.index, position] = graph.index, rewriter.origins.get(node.index, node.index)
            if node.index in rewriter.near_misses and node.index in rewriter.refused:
                misses[graph.index, node.index] = rewriter.near_misses[node.index]
        if rewriter.origins or rewriter.sites:
            model = rewriter.editor.finish()
    return Applied(model, tuple(sites), origins, near_misses=misses)


def _rewritten(
    subject: Rewritable, model: Model, subgraph: int, triggers: Sequence[Trigger], choice: Choice
) -> "Rewriter":
    """Where no guard can keep a length that rewrites relied on, they start again without it."""
    if subgraph in subject.untouched:
        return Rewriter(subject, model, subgraph)
    doubted, is_last = frozenset[Axis](), Trigger.REFUSAL in triggers
    while True:
        rewriter = Rewriter(subject, model, subgraph, doubted)
        for trigger in triggers:
            rewriter.run(trigger, choice)
        if not (lost := rewriter.safeguard(is_last=is_last)) or not triggers:
            return rewriter
        if lost <= doubted:  # Then nothing is rewritten, but frozen inputs still get their guards.
            triggers = ()
        doubted |= lost


class Rewriter:
    def __init__(
        self, subject: Rewritable, model: Model, subgraph: int, doubted: frozenset[Axis] = frozenset()
    ) -> None:
        self.subject, self.graph, self.editor = subject, model.subgraphs[subgraph], Editor(model, subgraph)
        sizes = subject.sizes.before(subgraph, doubted)
        self.workspace = Workbench(model, self.graph, self.editor, sizes, subject.peaks.get(subgraph, {}))
        self.refused = {index for graph, index in subject.refused if graph == subgraph}
        self.sites: list[Site] = []
        self.origins: dict[int, int] = {}
        self.near_misses: dict[int, NearMiss] = {}
        self._judges = subject.judges
        self._outputs = {tensor.index for tensor in self.graph.outputs}
        self._spreading: dict[int, Site] = {}  # By node, the site whose result it reads.

    def run(self, trigger: Trigger, choice: Choice) -> None:
        count, distance = len(self.sites), dict[int, int]()  # Of each tensor from a refused node.
        oldest = len(self.editor.nodes)  # The first node that this pass makes.
        for node in self.editor.schedule():
            node = self.editor.nodes[node.index]  # Its operands may have been replaced meanwhile.
            steps = (distance.get(tensor.index, MOST_PATTERN_NODES) + 1 for tensor in node.present_inputs)
            away = 0 if node.index in self.refused else min(steps, default=MOST_PATTERN_NODES)
            reach = {Trigger.PATTERN: MOST_PATTERN_NODES - 1, Trigger.REFUSAL: int(node.op is Op.RESHAPE)}
            origin = self.origins.get(node.index, node.index)
            if node.index in self._spreading and self._spread(node, choice):
                away = MOST_PATTERN_NODES
            elif away <= reach.get(trigger, away) and (self.graph.index, origin) not in choice.skipped:
                first = len(self.editor.nodes)
                outcome = self._cure_for_most(node, trigger)
                if outcome and self._commit(node, outcome, first, choice):
                    producers = filter(None, map(self.editor.producer, node.outputs))
                    away = 0 if any(each.index in self.refused for each in producers) else MOST_PATTERN_NODES
            distance.update((tensor.index, away) for tensor in node.outputs)
        if len(self.sites) > count:
            self.editor.remove_dead_nodes()
            self._follow(trigger, choice, oldest)

    def _follow(self, trigger: Trigger, choice: Choice, oldest: int) -> None:
        """Tries the rewrites that follow others, on the nodes from `oldest` on."""
        count = len(self.sites)
        for index in [node.index for node in self.editor.schedule() if node.index >= oldest]:
            node, first = self.editor.nodes[index], len(self.editor.nodes)
            following = (each for each in rewrites_for(node.kind, trigger) if each.follows)
            if outcome := self._first_outcome(node, following):
                self._commit(node, outcome, first, choice)
        if len(self.sites) > count:
            self.editor.remove_dead_nodes()

    def safeguard(self, *, is_last: bool) -> set[Axis]:
        """Adds guards and copies. Returns the axes that could be relied on, and that no guard can hold.

        Frozen inputs get their guards from the last pass, so that none comes to stand inside a pattern.
        """
        is_frozen, added, lost = self.graph.index in self.subject.frozen, dict[Node, Node](), set[Axis]()
        if self.graph.nodes and (is_last if is_frozen else self.sites):
            nodes = self.editor.schedule()
            tensors = (*self.graph.inputs, *(tensor for node in nodes for tensor in node.outputs))
            added, lost = add_guards(
                self.editor,
                [tensor for tensor in tensors if tensor.index < len(self.graph.tensors)],
                self.workspace.sizes,
                lambda: self.subject.sizes.after(self.graph.index, nodes),
                self._is_taken if is_last else lambda node: True,
            )
        if added or self.sites:
            added |= add_copies(self.editor, self.graph, self._is_taken)
        for node, neighbour in added.items():
            self.origins[node.index] = self.origins.get(neighbour.index, neighbour.index)
        return lost

    def _cure_for_most(self, node: Node, trigger: Trigger) -> _Outcome | None:
        """For every backend, or else for one that refuses the node and all that take it."""
        every, outcome = self._judges, self.cure(node, trigger)
        if outcome or len(every) == 1 or trigger is not Trigger.REFUSAL or self._is_excluded(node):
            return outcome
        taking = [judge for judge in every if not broken_rules(self.workspace, [judge], node)]
        for judge in (each for each in every if each not in taking) if len(taking) < len(every) - 1 else ():
            self._judges = [*taking, judge]
            if outcome := self.cure(node, trigger):
                break
        self._judges = every
        return outcome

    def _is_excluded(self, node: Node) -> bool:
        return any(node.op_name in judge.config.partitioning.exclude_ops for judge in self._judges)

    def cure(self, node: Node, trigger: Trigger, outer: tuple[_Step, ...] = ()) -> _Outcome | None:
        """The first draft that the backend would take. Its nodes stay in the editor, beside the node."""
        return self._first_outcome(node, rewrites_for(node.kind, trigger), outer)

    def _first_outcome(
        self, node: Node, rewrites: Iterable[Rewrite], outer: tuple[_Step, ...] = ()
    ) -> _Outcome | None:
        if self._is_excluded(node):
            return None
        has_state = any(tensor.is_variable for tensor in node.present_inputs)
        for each in rewrites if node.outputs else ():
            if has_state and not each.keeps_state:
                continue
            if each.id in self.subject.barred or any(step.rewrite is each for step in outer):
                continue
            if each.exactness == "lossy" and not self.subject.is_lossy:
                continue
            if outcome := self.attempt(node, each, outer):
                return outcome
        return None

    def attempt(self, node: Node, rewrite: Rewrite, outer: tuple[_Step, ...] = ()) -> _Outcome | None:
        first = len(self.editor.nodes)
        draft = Draft(self.workspace, node, rewrite.most_nodes, [step.node for step in outer])
        try:
            return self._draft(draft, rewrite, outer)
        except PreconditionError as error:
            for each in (node, *(draft.absorbed if rewrite.trigger is Trigger.PATTERN else ())):
                self.near_misses.setdefault(each.index, NearMiss(rewrite.id, str(error)))
        except (NotApplicableError, *MALFORMED):
            pass
        self.editor.remove(*self.editor.nodes[first:])
        return None

    def _draft(self, draft: Draft, rewrite: Rewrite, outer: tuple[_Step, ...]) -> _Outcome:
        node = draft.node
        found = rewrite.replace(node, draft)
        results = [found] if isinstance(found, Tensor) else list(found or ())
        recognise(len(results) == len(node.outputs))
        for new, old in zip(results, node.outputs, strict=True):
            require(same_type(new, old), "its result has another type or scale than its input")
            require(new.shape == old.shape, "its result would not have the shape that the file gives")
        absorbed = [each.index for each in draft.absorbed]
        if not outer and rewrite.trigger in (Trigger.PATTERN, Trigger.REFUSAL):
            recognise(node.index in self._spreading or not self.refused.isdisjoint([node.index, *absorbed]))
        for each in () if rewrite.any_size else (node, *draft.absorbed):
            draft.require_one_size(*each.present_inputs, *each.outputs)
        if not outer:
            results = [
                self._own(draft, old, new, results) for old, new in zip(node.outputs, results, strict=True)
            ]
        outcome = _Outcome(results, [rewrite], absorbed)
        for made in draft.nodes if rewrite.trigger is not Trigger.ALWAYS else ():
            if rewrite.trigger is Trigger.SPEED and self._was_only_moved(made, draft):
                self.refused.add(made.index)
            elif made.index not in draft.left_to_the_cpu:
                self._cure_made(self.editor.nodes[made.index], outcome, (*outer, _Step(node, rewrite)))
        for old, new in zip(node.outputs, outcome.results, strict=True) if not outer else ():
            require(not (old.index in self._outputs and new.is_constant), "an output would become a constant")
        return outcome

    def _was_only_moved(self, made: Node, draft: Draft) -> bool:
        """Whether it stands for a refused node of the pattern, and is refused for the same reasons."""
        formers = (each for each in draft.absorbed if each.kind == made.kind and each.index in self.refused)
        return any(set() < self._broken_rules(made) <= self._broken_rules(each) for each in formers)

    def _cure_made(self, made: Node, outcome: _Outcome, steps: tuple[_Step, ...]) -> None:
        """A new node that is refused is rewritten in turn, which adds to the outcome."""
        broken = self._broken_rules(made) | ({_OLD_RUNTIMES} if trips_old_runtimes(made) else set())
        if not broken:
            return
        node, trigger = steps[-1].node, steps[-1].rewrite.trigger
        if trigger is Trigger.OVERFLOW and node.index in self.refused:
            self.refused.add(made.index)  # The later passes try it, as they would have tried the node.
            return
        # The same op with the same faults is no step towards a cure. But a compiler names one fault at most.
        faults = self._broken_rules(node)
        if not any(judge.answers for judge in self._judges):
            recognise(made.kind != node.kind or made.op is Op.RESHAPE or not faults or not broken >= faults)
        first, may_go_on = len(self.editor.nodes), len(steps) <= MOST_DEPTH and made.op is not Op.RESHAPE
        if inner := may_go_on and self.cure(made, Trigger.REFUSAL, steps):
            moved = self._substitute(made, inner.results, first)
            outcome.results[:] = [moved.get(tensor.index, tensor) for tensor in outcome.results]
            outcome.rewrites.extend(inner.rewrites)
            outcome.absorbed.extend(inner.absorbed)
        elif self._may_stay(made):
            self.refused.add(made.index)
        else:
            # It is no near miss where the backend has the same objection, or lacks the op altogether.
            recognise(broken.isdisjoint(faults) and all(judge.has_op(made.kind) for judge in self._judges))
            require(broken != {_OLD_RUNTIMES}, f"older runtimes would fail on the {made.label} in its place")
            raise PreconditionError(f"the {made.label} in its place would break {', '.join(sorted(broken))}")

    def _own(self, draft: Draft, old: Tensor, new: Tensor, results: Sequence[Tensor]) -> Tensor:
        """A graph's output needs a node of its own, where the result is a tensor that others have too."""
        is_fresh = any(new in made.outputs for made in draft.nodes) and results.count(new) == 1
        if is_fresh or old.index not in self._outputs or new.is_constant:
            return new
        if (shape := written(draft.shape(new))).count(-1) > 1:
            raise OpenSizeError
        return draft.op(Op.RESHAPE, [new, draft.integers(shape)], draft.tensor(new))

    def _may_stay(self, node: Node) -> bool:
        """A later rewrite may merge a RESHAPE away, and a CAST of indices can run before the delegate."""
        return node.op is Op.RESHAPE or (
            node.op is Op.CAST and node.input(0).dtype.numpy.kind == node.output.dtype.numpy.kind == "i"
        )

    def _spread(self, node: Node, choice: Choice) -> bool:
        """The node joins the kind of the site before it, unless its result outgrows its operands."""
        site, first = self._spreading[node.index], len(self.editor.nodes)
        is_smaller = sum(t.nbytes for t in node.outputs) <= sum(t.nbytes for t in node.present_inputs)
        outcome = is_smaller and self.attempt(node, site.rewrites[0])
        del self._spreading[node.index]
        return bool(outcome and self._commit(node, outcome, first, choice, site.op))

    def _commit(self, node: Node, outcome: _Outcome, first: int, choice: Choice, op: str = "") -> bool:
        origin = self.origins.get(node.index, node.index)
        others = tuple(sorted({index for index in outcome.absorbed if index < len(self.graph.nodes)}))
        site = Site(
            (self.graph.index, origin),
            op or self.graph.nodes[origin].op_name,
            tuple(dict.fromkeys(outcome.rewrites)),
            others,
        )
        if choice.kinds is not None and site.kind not in choice.kinds:
            self.editor.remove(*self.editor.nodes[first:])
            return False
        if site.rewrites[0].spreads:
            readers = (reader for tensor in node.outputs for reader in self.editor.consumers(tensor))
            self._spreading.update((reader.index, site) for reader in readers)
        self._substitute(node, outcome.results, first)
        self.origins.update(dict.fromkeys(range(first, len(self.editor.nodes)), origin))
        self.sites.append(site)
        return True

    def _substitute(self, node: Node, results: Sequence[Tensor], first: int) -> dict[int, Tensor]:
        """The nodes from `first` on write the node's own outputs. Returns those that moved elsewhere."""
        editor, moved, renamed = self.editor, {}, dict[int, Tensor]()
        editor.remove(node)
        for old, new in zip(node.outputs, results, strict=True):
            new = renamed.get(new.index, new)
            if (writer := editor.producer(new)) and writer.index >= first and new not in node.outputs:
                editor.update_node(writer, outputs=_swapped(writer.outputs, new, old))
                renamed[new.index], source, target = old, new, old
            else:
                moved[old.index], source, target = new, old, new
            for reader in editor.consumers(source):
                reader = editor.update_node(reader, inputs=_swapped(reader.inputs, source, target))
                if source is old and (reader.index in self.refused or target.is_constant):
                    self.refused.discard(reader.index)
                    if not self._is_taken(reader):
                        self.refused.add(reader.index)
        return moved

    def _is_taken(self, node: Node) -> bool:
        return not self._broken_rules(node)

    def _broken_rules(self, node: Node) -> set[str]:
        return broken_rules(self.workspace, self._judges, node)


def _swapped(tensors: Sequence[Tensor | None], old: Tensor, new: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(new if tensor and tensor.index == old.index else tensor for tensor in tensors)
