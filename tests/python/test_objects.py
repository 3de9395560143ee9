"""Coolers, masked arrays and Results as arguments: where they are taken, and where refused."""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import write_cool
from matplotlib.figure import Figure
from small_cooler import MATRIX

import hicbalance
from hicbalance import InputError, poset

pytestmark = [
    pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning"),
    pytest.mark.usefixtures("in_a_folder"),
]


def test_a_cooler_is_taken_wherever_a_path_is(cool):
    levels = hicbalance.zoomify(cooler.Cooler(cool), resolutions=2000)
    clr = cooler.Cooler("in.mcool::resolutions/2000")
    found = levels["/resolutions/2000"].apply(clr)
    pd.testing.assert_frame_equal(found, clr.matrix(as_pixels=True)[:])


def test_a_cooler_that_no_longer_fits_its_file_is_refused(cool):
    clr = cooler.Cooler(cool)
    with h5py.File(cool) as file:
        closed = cooler.Cooler(file)
    with pytest.raises(InputError, match="has been closed"):
        hicbalance.balance(closed)
    Path(write_cool("other.cool", MATRIX, [30, 50])).replace(cool)
    for take in (hicbalance.balance, hicbalance.balance_cooler, hicbalance.zoomify):
        with pytest.raises(InputError, match="replaced since the Cooler was made"):
            take(clr)


def test_a_masked_matrix_is_refused_everywhere():
    masked = np.ma.masked_greater(MATRIX + 1, 100)
    takers = hicbalance.balance, hicbalance.balance_matrix, hicbalance.balance_tensor
    for take in (*takers, hicbalance.ICE_normalization, hicbalance.balance(MATRIX).apply):
        with pytest.raises(InputError, match="masked entries"):
            take(masked)
    with pytest.raises(InputError, match="masked entries"):
        poset.kl_divergence(masked[0], masked[0])


@pytest.mark.parametrize(
    ("recorded", "status"),
    [(None, "unverified"), ("False", "unverified"), (False, "unconverged"), (True, "converged")],
)
def test_a_loaded_column_claims_only_its_recorded_status(cool, recorded, status):
    with h5py.File(cool, "r+") as file:
        file["bins/weight"] = np.ones(80)
        file["bins/weight"].attrs.update({} if recorded is None else {"converged": recorded})
    loaded = hicbalance.load(cool)
    assert loaded.status == status
    assert loaded.converged == (recorded is True)


def test_weights_are_not_applied_to_other_bins_or_twice(cool):
    (result,) = hicbalance.balance_file(cool).values()
    clr = cooler.Cooler(cool)
    other = cooler.Cooler(write_cool("other.cool", MATRIX, [30, 50]))
    annotated = cooler.annotate(other.pixels()[:], other.bins()[:])
    balanced = clr.matrix()[:], clr.matrix(sparse=True)[:]
    for wrong in (other, annotated, *balanced, clr.matrix(), clr.pixels(), cool):
        with pytest.raises(InputError):
            result.apply(wrong)
    with pytest.raises(InputError, match="for other bins"):
        hicbalance.plot.contact_map(other, result, ax=Figure().add_subplot())
