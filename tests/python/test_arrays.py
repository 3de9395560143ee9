"""Matrices, pixel tables and data frames as the inputs of `balance` and `Result.apply`."""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, random_map, write_cool
from matplotlib.figure import Figure
from scipy import sparse

import hicbalance
from hicbalance import InputError

SIZES = [50, 30]
MATRIX = random_map(80, depth=100)
LENGTHS = pd.Series({"chr1": 50_000, "chr2": 30_000})


@pytest.fixture
def path(tmp_path):
    return Path(write_cool(tmp_path / "map.cool", MATRIX, SIZES))


def test_every_kind_of_source_gives_the_same_result(tmp_path):
    matrix = random_map(90)
    path = write_cool(tmp_path / "a.cool", matrix)
    before = (tmp_path / "a.cool").read_bytes()
    expected = hicbalance.balance(path)
    with h5py.File(path) as file:
        held_open = hicbalance.balance(cooler.Cooler(file))
    np.testing.assert_array_equal(held_open.weights, expected.weights)
    for source in (tmp_path / "a.cool", cooler.Cooler(path), matrix, sparse.coo_matrix(matrix)):
        np.testing.assert_array_equal(hicbalance.balance(source).weights, expected.weights)
    assert (tmp_path / "a.cool").read_bytes() == before
    frame = expected.to_frame()
    assert frame[["chrom", "start", "end"]].to_numpy().tolist()[1] == ["chr1", 1000, 2000]
    assert (frame["reason"] == "kept").equals(frame["weight"].notna())
    with pytest.raises(ValueError, match="read-only"):
        expected.weights[0] = 1


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.triu(np.ones((3, 3))), r"not symmetric: \[0, 1\] is 1 and \[1, 0\] is 0"),
        (np.ones((2, 3)), "must be square"),
        (np.diag([1, -1]), r"entry \[1, 1\] = -1"),
        (np.diag([np.nan, 1]), r"entry \[0, 0\] = nan"),
        (None, "must be a path"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(hicbalance.InputError, match=message):
        hicbalance.balance(matrix)


@pytest.mark.parametrize(
    "given",
    [
        {"bins": bin_table(SIZES)},
        {"bins": LENGTHS, "resolution": 1000},
        {"bins": LENGTHS.to_dict(), "resolution": 1e3},
    ],
)
def test_an_array_with_bins_is_as_good_as_a_file(path, given):
    regions = pd.DataFrame({"chrom": ["chr2"], "start": [1500], "end": [4000], "name": ["x"]})
    options = {"cis_only": True, "blacklist": regions, "ignore_dist": 3000}
    result = hicbalance.balance(sparse.csr_array(MATRIX), **given, **options)
    expected = hicbalance.balance(path, **options | {"blacklist": [51, 52, 53]})
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame(), check_dtype=False)
    ax = hicbalance.plot.contact_map(MATRIX, result, region="chr2", ax=Figure().add_subplot())
    np.testing.assert_allclose(
        ax.images[0].get_array().filled(np.nan), result.apply(MATRIX)[50:, 50:]
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"bins": LENGTHS}, "need a resolution"),
        ({"bins": bin_table([50, 29])}, "80 rows for 79 bins"),
        ({"bins": bin_table(SIZES)[::-1]}, "in order"),
        ({"bins": [50, 30]}, "bins must be a table"),
        ({"resolution": 1000}, "resolution needs a path"),
        ({"blacklist": bin_table([2])}, "give it bins="),
        ({"bins": bin_table(SIZES), "include": pd.DataFrame({"chr": []})}, "needs the columns"),
        (
            {"bins": bin_table(SIZES), "include": bin_table([2]).assign(end=np.nan)},
            "include, row 0: the end is missing",
        ),
        ({"bins": bin_table(SIZES), "targets": bin_table([2]).assign(a=1, b=2)}, "targets_column="),
    ],
)
def test_bins_and_frames_that_do_not_fit(given, words):
    with pytest.raises(InputError, match=words):
        hicbalance.balance(MATRIX, **given)


def test_targets_in_a_frame_act_as_one_number_per_bin(path):
    profile = np.where(np.arange(80) == 7, np.nan, np.repeat([2.0, 3.0], 40))
    expected = hicbalance.balance(path, targets=profile).weights
    track = bin_table(SIZES).assign(cn=profile).sample(frac=1, random_state=0)
    for given in ({"targets": track}, {"targets": track.assign(gc=0.4), "targets_column": "cn"}):
        np.testing.assert_allclose(hicbalance.balance(path, **given).weights, expected)


def test_apply_gives_what_cooler_gives(path):
    (result,) = hicbalance.balance_file(path).values()
    clr = cooler.Cooler(str(path))
    np.testing.assert_allclose(result.apply(MATRIX), clr.matrix()[:])
    balanced = result.apply(sparse.csr_matrix(MATRIX))
    assert isinstance(balanced, sparse.csr_matrix)
    np.testing.assert_allclose(balanced.toarray(), clr.matrix(sparse=True)[:].toarray())
    pd.testing.assert_frame_equal(result.apply(clr.pixels()[:]), clr.matrix(as_pixels=True)[:])
    for wrong in (MATRIX[:9, :9], clr.pixels()[:].assign(bin1_id=-1)):
        with pytest.raises(InputError):
            result.apply(wrong)


@pytest.mark.parametrize("square", [False, True])
def test_a_pixel_table_is_balanced_as_its_file_is(tmp_path, square):
    path = write_cool(tmp_path / "a.cool", random_map(60), [35, 25], square=square)
    clr = cooler.Cooler(str(path))
    table = clr.pixels()[:].sample(frac=1, random_state=0)
    bins = clr.bins()[:]
    result = hicbalance.balance(table, bins=bins, cis_only=True)
    np.testing.assert_allclose(result.weights, hicbalance.balance(path, cis_only=True).weights)
    assert len(hicbalance.balance(table).apply(table)) == len(table)
    faults = [({"count": -1}, "row 0"), ({"bin2_id": 60}, "0 to 59"), ({"count": "a"}, "numbers")]
    for bad, cause in faults:
        with pytest.raises(hicbalance.InputError, match=cause):
            hicbalance.balance(table.assign(**bad), bins=bins)
