"""One pass of rewrites over a model. A draft is kept if the backend's rules accept its nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from delegatebench.analysis.facts import MALFORMED
from delegatebench.backends.rules import Scope
from delegatebench.config.schema import Config
from delegatebench.model import Model, Node, Op, Tensor
from delegatebench.model.editor import Editor
from delegatebench.partitioning.placer import NodeId
from delegatebench.rewrite.catalogue import rewrites_for
from delegatebench.rewrite.declaration import EXACTNESS, Exactness, Rewrite, Trigger
from delegatebench.rewrite.draft import Draft, NotApplicableError, Workspace, require, same_type

MOST_DEPTH = 4  # Of rewrites of the nodes that a rewrite made.
MOST_PATTERN_NODES = 12
_NEIGHBOURS = 4  # Of a node's readers, that a rule is shown.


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
class Subject:
    """A model that is ready for rewrites: its tensors have the shapes that they run at."""

    model: Model
    config: Config
    open_tensors: Mapping[int, Set[int]]  # By subgraph.
    refused: Set[NodeId] = frozenset()
    peaks: Mapping[int, Mapping[int, float]] = field(default_factory=dict)  # By subgraph and tensor.
    is_lossy: bool = False
    untouched: Set[int] = frozenset()  # Subgraphs.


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


EVERYTHING = Choice()
_Outcome: TypeAlias = tuple[list[Tensor], list[Rewrite], list[int]]  # Results, rewrites and absorbed nodes.


def apply_rewrites(subject: Subject, triggers: Sequence[Trigger], choice: Choice = EVERYTHING) -> Applied:
    model, sites, origins = subject.model, list[Site](), {}
    called = {index for graph in model.subgraphs for node in graph.nodes for index in node.called_subgraphs}
    # Callees first, so that a composite is inlined in its final form.
    for graph in sorted(model.subgraphs, key=lambda graph: graph.index not in called):
        rewriter = Rewriter(subject, model, graph.index)
        for trigger in triggers if graph.index not in subject.untouched else ():
            rewriter.run(trigger, choice)
        sites += rewriter.sites
        for position, node in enumerate(rewriter.editor.schedule()):
            origins[graph.index, position] = graph.index, rewriter.origins.get(node.index, node.index)
        if rewriter.sites:
            model = rewriter.editor.finish()
    return Applied(model, tuple(sites), origins)


class Rewriter:
    def __init__(self, subject: Subject, model: Model, subgraph: int) -> None:
        self.subject, self.graph, self.editor = subject, model.subgraphs[subgraph], Editor(model, subgraph)
        open_tensors = set(subject.open_tensors.get(subgraph, ()))
        self.workspace = Workspace(
            model, self.graph, self.editor, open_tensors, subject.peaks.get(subgraph, {})
        )
        self.refused = {index for graph, index in subject.refused if graph == subgraph}
        self.sites: list[Site] = []
        self.origins: dict[int, int] = {}
        self._outputs = {tensor.index for tensor in self.graph.outputs}

    def run(self, trigger: Trigger, choice: Choice) -> None:
        count, distance = len(self.sites), dict[int, int]()  # Of each tensor from a refused node.
        for node in self.editor.schedule():
            node = self.editor.nodes[node.index]  # Its operands may have been replaced meanwhile.
            steps = (distance.get(tensor.index, MOST_PATTERN_NODES) + 1 for tensor in node.present_inputs)
            away = 0 if node.index in self.refused else min(steps, default=MOST_PATTERN_NODES)
            reach = {Trigger.PATTERN: MOST_PATTERN_NODES - 1, Trigger.REFUSAL: int(node.op is Op.RESHAPE)}
            origin = self.origins.get(node.index, node.index)
            if away <= reach.get(trigger, away) and (self.graph.index, origin) not in choice.skipped:
                first = len(self.editor.nodes)
                if (outcome := self.cure(node, trigger)) and self._commit(node, outcome, first, choice):
                    producers = filter(None, map(self.editor.producer, node.outputs))
                    away = 0 if any(each.index in self.refused for each in producers) else MOST_PATTERN_NODES
            distance.update((tensor.index, away) for tensor in node.outputs)
        if len(self.sites) > count:
            self.editor.remove_dead_nodes()

    def cures(self, node: Node, trigger: Trigger) -> bool:
        """Whether a rewrite would leave no refused node in the node's place. Nothing is changed."""
        first = len(self.editor.nodes)
        is_cured = bool(self.cure(node, trigger)) and all(index < first for index in self.refused)
        self.editor.remove(*self.editor.nodes[first:])
        self.refused = {index for index in self.refused if index < first}
        return is_cured

    def cure(self, node: Node, trigger: Trigger, used: tuple[Rewrite, ...] = ()) -> _Outcome | None:
        """The first draft that the backend would take. Its nodes stay in the editor, beside the node."""
        if node.op_name in self.subject.config.partitioning.exclude_ops or not node.outputs:
            return None
        if any(tensor.is_variable for tensor in node.present_inputs):
            return None
        for each in rewrites_for(node.kind, trigger):
            if each in used or (each.exactness == "lossy" and not self.subject.is_lossy):
                continue
            if outcome := self.attempt(node, each, used):
                return outcome
        return None

    def attempt(self, node: Node, rewrite: Rewrite, used: tuple[Rewrite, ...] = ()) -> _Outcome | None:
        first = len(self.editor.nodes)
        try:
            return self._draft(node, rewrite, used)
        except (NotApplicableError, *MALFORMED):
            self.editor.remove(*self.editor.nodes[first:])
            return None

    def _draft(self, node: Node, rewrite: Rewrite, used: tuple[Rewrite, ...]) -> _Outcome:
        draft = Draft(self.workspace, node)
        require(not (rewrite.needs_shapes and draft.is_open))
        found = rewrite.replace(node, draft)
        results = [found] if isinstance(found, Tensor) else list(found or ())
        require(len(results) == len(node.outputs))
        require(
            all(
                new.shape == old.shape and same_type(new, old)
                for new, old in zip(results, node.outputs, strict=True)
            )
        )
        absorbed = [each.index for each in draft.absorbed]
        if not used and rewrite.trigger in (Trigger.PATTERN, Trigger.REFUSAL):
            require(not self.refused.isdisjoint([node.index, *absorbed]))
        if not used:
            results = [
                self._own(draft, old, new, results) for old, new in zip(node.outputs, results, strict=True)
            ]
        rewrites = [rewrite]
        for made in draft.nodes if rewrite.trigger in (Trigger.PATTERN, Trigger.REFUSAL) else ():
            made = self.editor.nodes[made.index]
            if not (broken := self._broken_rules(made)):
                continue
            # The same op with the same faults is no step towards a cure.
            require(made.kind != node.kind or made.op is Op.RESHAPE or not broken >= self._broken_rules(node))
            first = len(self.editor.nodes)
            inner = (
                self.cure(made, Trigger.REFUSAL, (*used, rewrite))
                if len(used) < MOST_DEPTH and made.op is not Op.RESHAPE
                else None
            )
            if inner:
                moved = self._substitute(made, inner[0], first)
                results = [moved.get(tensor.index, tensor) for tensor in results]
                rewrites += inner[1]
                absorbed += inner[2]
            else:
                require(self._may_stay(made))
                self.refused.add(made.index)
        require(
            used
            or not any(
                old.index in self._outputs and new.is_constant
                for old, new in zip(node.outputs, results, strict=True)
            )
        )
        return results, rewrites, absorbed

    def _own(self, draft: Draft, old: Tensor, new: Tensor, results: Sequence[Tensor]) -> Tensor:
        """A graph's output needs a node of its own, where the result is a tensor that others have too."""
        is_fresh = any(new in made.outputs for made in draft.nodes) and results.count(new) == 1
        if is_fresh or old.index not in self._outputs or new.is_constant:
            return new
        require(not draft.is_open)
        return draft.op(Op.RESHAPE, [new, draft.integers(new.shape)], draft.tensor(new))

    def _may_stay(self, node: Node) -> bool:
        """A later rewrite may merge a RESHAPE away, and a CAST of indices can run before the delegate."""
        return node.op is Op.RESHAPE or (
            node.op is Op.CAST and node.input(0).dtype.numpy.kind == node.output.dtype.numpy.kind == "i"
        )

    def _commit(self, node: Node, outcome: _Outcome, first: int, choice: Choice) -> bool:
        results, rewrites, absorbed = outcome
        origin = self.origins.get(node.index, node.index)
        others = tuple(sorted({index for index in absorbed if index < len(self.graph.nodes)}))
        site = Site(
            (self.graph.index, origin),
            self.graph.nodes[origin].op_name,
            tuple(dict.fromkeys(rewrites)),
            others,
        )
        if choice.kinds is not None and site.kind not in choice.kinds:
            self.editor.remove(*self.editor.nodes[first:])
            return False
        self._substitute(node, results, first)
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
                if source is old and reader.index in self.refused and not self._broken_rules(reader):
                    self.refused.remove(reader.index)
        return moved

    def _broken_rules(self, node: Node) -> set[str]:
        """The rules see the node among its neighbours only. The search then checks the whole model."""
        config = self.subject.config
        assert config.delegate.rules
        readers = [
            reader for tensor in node.outputs for reader in self.editor.consumers(tensor)[:_NEIGHBOURS]
        ]
        parents = _producers(self.editor.producer, [node])
        near = dict.fromkeys(
            [
                *_producers(self.editor.producer, (p for p in parents if len(p.inputs) == 1)),
                *parents,
                node,
                *readers,
            ]
        )
        nodes = tuple(replace(each, index=position) for position, each in enumerate(near))
        scope = Scope(self.workspace.model, replace(self.graph, nodes=nodes), config.options)
        verdict = config.delegate.rules.judge(nodes[list(near).index(node)], scope)
        return {reason.rule for reason in (*verdict.refusals, *verdict.cautions)}


def _producers(producer: Callable[[Tensor], Node | None], nodes: Iterable[Node]) -> list[Node]:
    return [found for node in nodes for tensor in node.present_inputs if (found := producer(tensor))]


def _swapped(tensors: Sequence[Tensor | None], old: Tensor, new: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(new if tensor and tensor.index == old.index else tensor for tensor in tensors)
