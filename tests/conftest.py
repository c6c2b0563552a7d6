from functools import partial

import pytest

from delegatebench.backends.sdk import FOLDER_VARIABLE
from delegatebench.measure.interleave import interleave


@pytest.fixture(scope="session", autouse=True)
def no_sdks(tmp_path_factory):
    """An SDK that this user has installed must not change what a test sees."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(tmp_path_factory.mktemp("no_sdks")))
        yield


@pytest.fixture
def one_round(monkeypatch):
    """For a test that asks for no verdict. Starting workers would be most of its time."""
    monkeypatch.setattr("delegatebench.evaluate.race.interleave", partial(interleave, most_rounds=1))
    monkeypatch.setattr("delegatebench.evaluate.ranking.MOST_ROUNDS", 1)
