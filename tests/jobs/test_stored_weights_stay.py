"""Good weights are not lost to a run that finds none, or to another job at the same time."""

from pathlib import Path

import numpy as np
import pytest
from hics import Norms, write_hic
from maps import random_map, stored, write_cool
from small_cooler import MATRIX, SIZES

import hicbalance
from hicbalance import InputError
from hicbalance._balance import pipeline

pytestmark = [
    pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning"),
    pytest.mark.usefixtures("in_a_folder"),
]


def meanwhile(monkeypatch, job):
    """Run another job from inside the next solve."""
    balance = pipeline.balance

    def interrupted(*arguments):
        monkeypatch.setattr(pipeline, "balance", balance)
        job()
        return balance(*arguments)

    monkeypatch.setattr(pipeline, "balance", interrupted)


def test_a_shallow_pilot_does_not_erase_the_deep_samples_weights(cli):
    write_cool("deep.cool", MATRIX, SIZES)
    # Every bin has enough partners only once its neighbour's are added.
    near = np.abs(np.subtract.outer(np.arange(80), np.arange(80)))
    write_cool("pilot.cool", (near % 11 == 5).astype(int) * (near < 45), SIZES)
    hicbalance.zoomify("deep.cool", resolutions=2000)
    hicbalance.zoomify("pilot.cool", resolutions=2000, balance=False)
    before, _ = stored("deep.mcool::resolutions/1000")
    ran = cli("cool", "deep.mcool", "pilot.mcool", "--shared-mask", "--force", "--min-nnz", 9)
    assert ran.code == 1
    assert np.isfinite(stored("pilot.mcool::resolutions/2000")[0]).any()
    np.testing.assert_array_equal(stored("deep.mcool::resolutions/1000")[0], before)


@pytest.mark.parametrize("mode", [["--cis-only"], []])
def test_one_chromosome_does_not_erase_the_others_vectors(cli, mode):
    hic = write_hic(Path("a.hic"))
    line = ["--name", "KR", "--min-nnz", 3, *mode]
    assert cli("hic", hic, *line).code == 0
    before = Norms(hic).vectors
    cli("hic", hic, *line, "--chroms", "one", "--force", "--ignore-diags", 1)
    after = Norms(hic).vectors
    for key, vector in before.items():
        # Without --cis-only the run is refused, since such vectors cannot be mixed.
        is_replaced = bool(mode) and key[3] == 1
        assert np.array_equal(after[key], vector, equal_nan=True) != is_replaced


def test_a_run_without_weights_changes_nothing(cli):
    for k in range(3):
        write_cool(f"cells.scool::cells/{k}", random_map(25, k))
    before = Path("cells.scool").read_bytes()
    ran = cli("cool", "cells.scool", "--shared-mask", "--method", "exact", "--min-nnz", 30)
    assert ran.code == 1
    assert Path("cells.scool").read_bytes() == before
    assert cli("cool", "cells.scool", "--shared-mask", "--method", "shrink").code == 0


def test_the_later_of_two_jobs_does_not_replace_the_earlier(cool, monkeypatch):
    expected = hicbalance.balance(cool, ignore_diags=1).weights
    meanwhile(monkeypatch, lambda: hicbalance.balance_file(cool, ignore_diags=1))
    with pytest.raises(InputError, match="exists, made with another ignore_diags"):
        hicbalance.balance_file(cool)
    np.testing.assert_array_equal(stored(cool)[0], expected)


def test_two_fills_at_once_give_what_two_in_turn_give(monkeypatch):
    def fill(path, chrom):
        hicbalance.balance_file(path, fill=True, name="KR", chroms=chrom)

    in_turn = write_hic(Path("a.hic"))
    at_once = write_hic(Path("b.hic"))
    for chrom in ("two", "one"):
        fill(in_turn, chrom)
    meanwhile(monkeypatch, lambda: fill(at_once, "two"))
    fill(at_once, "one")
    expected = Norms(in_turn)
    found = Norms(at_once)
    assert set(found.expected["KR", "BP", 100][1]) == {1, 2}
    np.testing.assert_equal(found.vectors, expected.vectors)
    np.testing.assert_equal(found.expected, expected.expected)
