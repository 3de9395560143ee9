import pytest
from pairs_files import write_sizes

from hicbalance._formats.pairs import pieces


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder but for `sizes`. Pieces are small, so that lines cross them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1500)
    monkeypatch.setattr(pieces, "READ_BYTES", 1 << 12)
    write_sizes()
