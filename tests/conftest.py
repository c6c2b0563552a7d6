from functools import partial

import pytest

from delegatebench.measure.interleave import interleave


@pytest.fixture
def one_round(monkeypatch):
    """For a test that asks for no verdict. Starting workers would be most of its time."""
    monkeypatch.setattr("delegatebench.evaluate.race.interleave", partial(interleave, most_rounds=1))
    monkeypatch.setattr("delegatebench.evaluate.ranking.MOST_ROUNDS", 1)
