import pytest

from delegatebench.backends.xnnpack import BACKEND
from tests.backends.xnnpack.cases import ACCEPTED, BY_FLAGS, FAILING, FC, REFUSED, M
from tests.support.nodes import node
from tests.support.verdicts import broken, verdict
from tests.support.xnnpack_oracle import delegated


def really_claims(case, flags=3):
    with delegated(case.model(), int(flags)) as (partitions, _):
        return bool(partitions)


@pytest.mark.parametrize("case", ACCEPTED, ids=lambda case: str(case.kind))
def test_the_real_delegate_prepares_what_we_accept(case):
    with delegated(case.model()) as (partitions, prepare):
        assert partitions
        prepare()


@pytest.mark.parametrize(("breaks", "case"), REFUSED)
def test_the_real_delegate_leaves_what_we_refuse(breaks, case):
    assert not really_claims(case)


@pytest.mark.parametrize(("breaks", "case"), FAILING)
def test_the_real_delegate_claims_and_then_fails(breaks, case):
    with delegated(case.model()) as (partitions, prepare):
        assert partitions
        with pytest.raises(RuntimeError, match="XNNPack"):
            prepare()


@pytest.mark.option("xnnpack.flags")
@pytest.mark.parametrize(("refusing", "accepting", "rule", "case"), BY_FLAGS)
def test_flags_change_support(refusing, accepting, rule, case):
    assert broken(verdict(BACKEND, case.under(flags=refusing))) == [rule]
    assert broken(verdict(BACKEND, case.under(flags=accepting))) == []
    assert (really_claims(case, refusing), really_claims(case, accepting)) == (False, True)


def test_a_reason_gives_the_requirement_the_value_and_the_fix():
    (reason,) = verdict(BACKEND, node(FC, [M, M])).refusals
    assert (
        reason.message
        == "Requires that the filter and the bias are constant; the filter is given at run time."
    )
    assert "dynamic_fully_connected" in reason.fix
