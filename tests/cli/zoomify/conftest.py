import pytest
from maps import write_cool
from zooms import BINS, contacts

from hicbalance._contacts import budget


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(budget, "BAND_PIXELS", 500)


@pytest.fixture
def cool():
    return write_cool("in.cool", contacts(), bins=BINS)
