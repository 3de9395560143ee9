"""Memory goes from one resolution to the next only when nothing can see it any more."""

import numpy as np
import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance._contacts import spares
from hicbalance._contacts.spares import MIN_SPARE_BYTES, Spares

SIZE = MIN_SPARE_BYTES


def address(buffer):
    return buffer.ctypes.data


def test_a_buffer_is_lent_again_only_after_its_last_view():
    lender = Spares()
    first = lender.lend(2 * SIZE, SIZE)
    first[:8] = first[-8:] = 7
    place = address(first)
    view = first.view(np.uint32)[:2]
    del first
    other = lender.lend(2 * SIZE, SIZE)
    assert address(other) != place
    del view
    again = lender.lend(2 * SIZE, SIZE)
    assert address(again) == place
    assert again[0] == 7


def test_nothing_is_kept_when_memory_is_short_or_the_job_is_over(monkeypatch):
    def reuses(lender):
        lender.lend(SIZE, SIZE)[0] = 7
        return lender.lend(SIZE, SIZE)[0] == 7

    closed = Spares()
    closed.close()
    assert (reuses(Spares()), reuses(closed)) == (True, False)
    monkeypatch.setattr(spares, "available_bytes", lambda: SIZE)
    assert not reuses(Spares())


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
def test_what_an_earlier_resolution_left_changes_no_bit(tmp_path, monkeypatch):
    source = write_cool(tmp_path / "a.cool", random_map(600, depth=300), [350, 250])
    fresh = hicbalance.zoomify(source, resolutions="2kb,5kb,10kb")
    monkeypatch.setattr(spares, "MIN_SPARE_BYTES", 4096)
    reused = hicbalance.zoomify(source, resolutions="2kb,5kb,10kb", force=True)
    for group, result in fresh.items():
        np.testing.assert_array_equal(reused[group].weights, result.weights)
