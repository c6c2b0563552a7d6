"""What differs between two results, other than time."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from heapq import nlargest
from typing import Any, TypeAlias

from delegatebench.backends.registry import setting_text
from delegatebench.partitioning.plan import NodePlacement, NodeRef, Plan
from delegatebench.results.changes import (
    Changes,
    InterfaceChange,
    NodeChange,
    describe,
)
from delegatebench.results.report import Result
from delegatebench.verify.interface_changes import interface_changes

Located: TypeAlias = tuple[int, NodePlacement]  # With its subgraph's index.
Pairs: TypeAlias = list[tuple[Located | None, Located | None]]  # Before and after.

MOST_WORK_NODES = 3


def reference(subgraph: int, node: NodePlacement) -> NodeRef:
    return NodeRef(subgraph=subgraph, index=node.index, op=node.op, composite=node.composite, name=node.name)


def changes_between(
    before: Result, after: Result, *, with_interface: bool = True, is_named: bool = False
) -> Changes:
    """The interface is the whole model's, unless a signature was named."""
    old, new = before.placement, after.placement
    pairs = (
        _matched(old.counted_nodes(), new.counted_nodes())
        if old and new and old.subgraphs and new.subgraphs
        else []
    )
    nodes = sorted(
        _node_changes(pairs), key=lambda change: (not change.is_lost, change.after in ("dropped", "blocked"))
    )
    why_unlike = unlike(old, new) if old and new else None
    subgraphs = {result.placement.subgraph if result.placement else None for result in (before, after)}
    is_same_signature = before.signature_key == after.signature_key or subgraphs == {0}
    key = (after if is_same_signature else before).config.get("signature")
    work = _added_work(pairs)
    return Changes(
        interface=_interface_changes(before, after, is_named) if with_interface else (),
        config=config_changes(before.config | {"signature": key}, after.config)
        + ((why_unlike,) if why_unlike else ()),
        nodes=() if why_unlike else tuple(nodes),
        work=tuple(f"{describe(node)} {text}" for node, text in work),
        work_nodes=tuple(node for node, _ in work),
    )


def node_changes(old: Plan, new: Plan) -> list[NodeChange]:
    return list(_node_changes(_matched(old.counted_nodes(), new.counted_nodes())))


def unlike(old: Plan, new: Plan) -> str | None:
    """Why two plans of one backend cannot be set against each other: only one is an upper bound."""
    if old.backend != new.backend or old.upper_bound == new.upper_bound:
        return None
    return f"the placement was {old.basis}, and is {new.basis}, so nodes may differ for that reason alone"


def _interface_changes(before: Result, after: Result, is_named: bool) -> tuple[InterfaceChange, ...]:
    old, new = before.model.interface, after.model.interface
    if old is None or new is None:
        return ()
    if is_named:
        old, new = (tuple(each for each in side if each.key == after.signature) for side in (old, new))
    return interface_changes(old, new)


def config_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> tuple[str, ...]:
    """How long each side was sampled for is no part of what ran, and two backends' options do not line up."""
    ignored = {"benchmark"}
    if not (before.get("threads") and after.get("threads")):  # A log may not say.
        ignored.add("threads")
    if before.get("backend") != after.get("backend"):
        ignored |= {"options", "partitioning", "fallback"}
    compared = {key: after[key] for key in after if key in before.keys() - ignored}

    def shown(key: str, value: Any) -> str:
        if value is None or isinstance(value, str):
            return "unset" if value is None else value
        return setting_text(str(after.get("backend")), key, value)

    return tuple(
        f"{key} was {shown(key, old)}, and is {shown(key, new)}"
        for key, old, new in _differences(before, compared, "")
    )


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, Any, Any]]:
    for key in dict.fromkeys([*after, *(before if prefix else ())]):
        old, new = before.get(key), after.get(key)
        if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
            yield from _differences(old or {}, new or {}, f"{prefix}{key}.")
        elif old != new:
            yield prefix + key, old, new


def _added_work(pairs: Pairs) -> list[tuple[NodeRef, str]]:
    gains = [
        (after[1].macs - cost, after, before is None)
        for before, after in pairs
        if after and after[1].macs and (cost := before[1].macs if before else 0) is not None
    ]
    return [
        (reference(*located), f"{'is new, and adds' if is_new else 'grew by'} {gain:,} MACs")
        for gain, located, is_new in nlargest(MOST_WORK_NODES, gains, key=lambda entry: entry[0])
        if gain > 0
    ]


def _node_changes(pairs: Pairs) -> Iterator[NodeChange]:
    for before, after in pairs:
        was, now = (located[1] if located else None for located in (before, after))
        if _standing(was) != _standing(now) and (located := after or before):
            yield NodeChange(
                node=reference(*located),
                before=was.status if was else None,
                after=now.status if now else None,
                reason=now.reasons[0] if now and now.reasons else None,
            )


def _standing(node: NodePlacement | None) -> set[str]:
    """Empty for a node that is delegated or absent: neither is news."""
    if node is None or node.status == "delegated":
        return set()
    return {node.status, *(reason.rule for reason in node.reasons)}


def _matched(old: list[Located], new: list[Located]) -> Pairs:
    """Each node with its former self. Indices shift when a node is inserted, and converters renumber names.

    So the surest likeness is tried first, and ever looser ones on what is left, in file order.
    """
    surviving = {(node.op, node.name) for _, node in new}

    def is_taken(node: NodePlacement) -> bool:
        return node.status == "delegated"

    passes: list[
        tuple[Callable[[NodePlacement], Hashable], bool]
    ] = [  # The likeness; for renamed nodes only?
        (lambda node: (node.op, node.name, is_taken(node)), False),
        (lambda node: (node.op, node.output, is_taken(node)), True),
        (lambda node: (node.op, node.name), False),
        (lambda node: (node.op, is_taken(node)), False),
        (lambda node: (node.op, node.output), False),
    ]
    unmatched = dict(enumerate(old))
    formers: dict[int, Located] = {}
    for likeness, only_renamed in passes:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for position, (_, node) in unmatched.items():
            if not (only_renamed and (node.op, node.name) in surviving):
                waiting[likeness(node)].append(position)
        for position, (_, node) in enumerate(new):
            if position not in formers and (alike := waiting.get(likeness(node))):
                formers[position] = unmatched.pop(alike.popleft())
    kept = [(formers.get(position), located) for position, located in enumerate(new)]
    return [*kept, *((located, None) for located in unmatched.values())]
