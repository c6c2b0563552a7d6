import pytest

import delegatebench as db
from delegatebench.evaluate.sides import live_sides
from delegatebench.targets.target import Target
from delegatebench.verify.changes import changes_between
from tests.support.gates import chain


def result(model, **config):
    return live_sides(Target(), model, [db.load_config({"backend": "xnnpack", **config})])[0].result


def lost(before, after):
    return [(change.node.index, change.node.name) for change in changes_between(before, after).lost]


@pytest.mark.parametrize("named", [True, False], ids=["stable names", "renumbered names"])
def test_an_inserted_node_does_not_make_the_others_look_new(named):
    before = result(chain("ABS", "CUMSUM:one", "NEG", "CUMSUM:two", named=named))
    after = result(
        chain("SQUARE:s", "SQUARE:t", "SQUARE:u", "ABS", "CUMSUM:one", "NEG", "CUMSUM:two", named=named)
    )
    assert changes_between(before, after).nodes == ()


def test_the_new_one_is_named_among_its_like():
    before = result(chain("ABS", "CUMSUM:old"))
    assert lost(before, result(chain("CUMSUM:new", "ABS", "CUMSUM:old"))) == [(0, "new")]


def test_a_node_that_is_won_does_not_hide_one_that_is_lost():
    model = chain("ABS:a", "NEG", "ABS:b")
    before, after = (result(model, partitioning={"exclude_nodes": [index]}) for index in (0, 2))
    assert lost(before, after) == [(2, "b")]
    assert changes_between(before, after).config == ("partitioning.exclude_nodes was [0], and is [2]",)


def test_the_cause_comes_before_the_nodes_that_it_took_along():
    steps = ("ABS:a", "NEG:b", "ABS:c", "NEG:d")
    before = result(chain(*steps), backend="metal")
    after = result(chain(steps[0], "Mystery:cause", *steps[1:]), backend="metal")
    assert lost(before, after) == [(1, "cause"), (0, "a")]


def test_sampling_is_no_change():
    model = chain("ABS")
    assert changes_between(result(model), result(model, benchmark={"runs": 7})).config == ()
