"""What backends say of a node in a graph that is being edited."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from delegatebench.backends.rules import Scope
from delegatebench.config.schema import Config
from delegatebench.model import Node, OpKind
from delegatebench.model.editor import Editor
from delegatebench.rewrite.compiler_answers import CompilerAnswers
from delegatebench.rewrite.draft import Workbench

_NEIGHBOURS = 4  # Of a node's readers, that a rule is shown.


@dataclass(frozen=True, eq=False)
class Judge:
    """One config's backend. What its compiler has said comes before its rules."""

    config: Config
    answers: CompilerAnswers | None = None

    def has_op(self, kind: OpKind) -> bool:
        rules = self.config.delegate.rules
        return kind not in self.answers.lacking_ops if self.answers else bool(rules and kind in rules.ops)


def broken_rules(workspace: Workbench, judges: Iterable[Judge], node: Node) -> set[str]:
    """The rules see the node among its neighbours only. The search then checks the whole model."""
    editor = workspace.editor
    readers = [reader for tensor in node.outputs for reader in editor.consumers(tensor)[:_NEIGHBOURS]]
    parents = _producers(editor, [node])
    grandparents = _producers(editor, (parent for parent in parents if len(parent.inputs) == 1))
    near = list(dict.fromkeys([*grandparents, *parents, node, *readers]))
    nodes = tuple(replace(each, index=position) for position, each in enumerate(near))
    graph, broken = replace(workspace.graph, nodes=nodes), set[str]()
    for judge in judges:
        if judge.answers and (said := judge.answers.broken_rules(node)) is not None:
            broken |= said
        elif rules := judge.config.delegate.rules:
            verdict = rules.judge(
                nodes[near.index(node)], Scope(workspace.model, graph, judge.config.options)
            )
            broken.update(reason.rule for reason in (*verdict.refusals, *verdict.cautions))
    return broken


def _producers(editor: Editor, nodes: Iterable[Node]) -> list[Node]:
    return [found for node in nodes for tensor in node.present_inputs if (found := editor.producer(tensor))]
