"""What the plans say of a rewritten model's nodes, for every rewrite."""

import pytest

from delegatebench.config.binding import Binding
from delegatebench.partitioning.planner import predict
from delegatebench.reports.lineage import Lineage
from delegatebench.results.fix import UsedRewrite
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.shaping import open_inputs
from tests.rewrite.cases import MATCHES
from tests.rewrite.forcing import CPU, built, forced


@pytest.mark.parametrize("rewrite", all_rewrites(), ids=lambda rewrite: rewrite.id)
def test_a_rewrite_s_nodes_come_from_the_node_that_it_replaced_and_the_others_stay(rewrite):
    model, node = built(MATCHES[rewrite.id][0], seed=1)
    fixed = forced(model, node, rewrite, is_frozen=not open_inputs(model.subgraphs[0]))
    before, after = (predict(Binding(each, CPU), advise=False) for each in (model, fixed))
    used = UsedRewrite(id=rewrite.id, nodes=(node.index,), exactness="exact")
    lineage = Lineage.between(before, after, [used])
    others = {each.name: each.index for each in model.subgraphs[0].nodes if each is not node}
    but_guards = (each for each in fixed.subgraphs[0].nodes if "/fix_size" not in each.name)
    found = {place: origin for place, origin in lineage.origins.items() if not place[0]}
    assert found == {(0, each.index): (0, others.get(each.name, node.index)) for each in but_guards}
