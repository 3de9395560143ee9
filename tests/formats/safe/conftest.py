import shutil

import pytest
from formats.safe import specimens

FORMATS = {
    "newest": {"libver": "latest"},
    "ordered": {"libver": "latest", "track_order": True},
    "userblock": {"userblock_size": 1024},
    "paged": {"fs_strategy": "page", "fs_persist": True, "fs_page_size": 4096},
    "free-list": {"fs_strategy": "fsm", "fs_persist": True},
}


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    return tmp_path_factory.mktemp("originals")


@pytest.fixture
def specimen(originals, tmp_path):
    """Return a function that gives a fresh cooler, as cooler writes it or in one of FORMATS."""

    def make(kind="cool", form="cooler"):
        base = originals / f"cooler.{kind}"
        original = originals / f"{form}.{kind}"
        if not base.exists():
            specimens.create(base, kind)
        if not original.exists():
            specimens.rebuild(base, original, **FORMATS[form])
        return shutil.copyfile(original, tmp_path / original.name)

    return make


@pytest.fixture(autouse=True)
def _default_locking(monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", "30")
