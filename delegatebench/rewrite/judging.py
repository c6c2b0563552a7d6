"""What backends say of a node in a graph that is being edited."""

from collections.abc import Iterable
from dataclasses import replace

from delegatebench.backends.rules import Scope
from delegatebench.config.schema import Config
from delegatebench.model import Node
from delegatebench.model.editor import Editor
from delegatebench.rewrite.draft import Workbench

_NEIGHBOURS = 4  # Of a node's readers, that a rule is shown.


def broken_rules(workspace: Workbench, configs: Iterable[Config], node: Node) -> set[str]:
    """The rules see the node among its neighbours only. The search then checks the whole model."""
    editor = workspace.editor
    readers = [reader for tensor in node.outputs for reader in editor.consumers(tensor)[:_NEIGHBOURS]]
    parents = _producers(editor, [node])
    grandparents = _producers(editor, (parent for parent in parents if len(parent.inputs) == 1))
    near = list(dict.fromkeys([*grandparents, *parents, node, *readers]))
    nodes = tuple(replace(each, index=position) for position, each in enumerate(near))
    graph, broken = replace(workspace.graph, nodes=nodes), set[str]()
    for config in configs:
        assert config.delegate.rules
        scope = Scope(workspace.model, graph, config.options)
        verdict = config.delegate.rules.judge(nodes[near.index(node)], scope)
        broken.update(reason.rule for reason in (*verdict.refusals, *verdict.cautions))
    return broken


def _producers(editor: Editor, nodes: Iterable[Node]) -> list[Node]:
    return [found for node in nodes for tensor in node.present_inputs if (found := editor.producer(tensor))]
