"""The forms in which regions and targets can be given, and those that are refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hics import write_hic
from maps import bin_table, random_map, stored, write_cool

import hicbalance
from hicbalance import InputError

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [50, 30]
MATRIX = random_map(80, depth=100)
FLAGS = np.isin(np.arange(80), [20, 21])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cool():
    return write_cool("in.cool", MATRIX, SIZES)


@pytest.mark.parametrize(
    "given", [{"blacklist": [20, 21]}, {"include": ~FLAGS}, {"targets": np.ones(80)}]
)
def test_values_by_bin_need_one_resolution(cool, given):
    with pytest.raises(InputError, match="goes by bin"):
        hicbalance.zoomify(cool, resolutions=2000, **given)
    hicbalance.zoomify(cool, resolutions=2000, balance=False)
    for path in (Path("in.mcool"), write_hic(Path("a.hic"))):
        before = path.read_bytes()
        with pytest.raises(InputError, match="goes by bin"):
            hicbalance.balance_file(path, **given)
        assert path.read_bytes() == before
    assert hicbalance.balance_file("in.mcool", resolutions=1000, **given)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"blacklist": FLAGS.astype(int)}, "mask or ids"),
        ({"include": FLAGS[:40].astype(int)}, "mask or ids"),
        ({"blacklist": [-1]}, "not negative"),
        ({"blacklist": [(20, 30)]}, "must be bin ids"),
        ({"blacklist": ("chr1", 0, 1)}, "must be bin ids"),
        ({"blacklist": pd.Series(FLAGS)[::-1]}, "index of blacklist"),
        ({"targets": pd.Series(1.0 + FLAGS)[::-1]}, "index of targets"),
        ({"blacklist": np.ma.masked_equal([20, 21], 21)}, "masked entries"),
        ({"include": np.ma.array(np.ones(80, bool), mask=FLAGS)}, "masked entries"),
        ({"targets": np.ma.array(np.ones(80), mask=FLAGS)}, "masked entries"),
        (
            {
                "targets": bin_table(SIZES).assign(a=1, b=2).set_axis(range(5), axis=1),
                "targets_column": 4,
            },
            "title of one column and the number of another",
        ),
    ],
)
def test_an_ambiguous_argument_is_refused(cool, given, words):
    with pytest.raises(InputError, match=words):
        hicbalance.balance(cool, **given)


@pytest.mark.parametrize(
    "given",
    [
        pd.Series(FLAGS),
        pd.Series([20, 21], [7, 3]),
        np.nonzero(FLAGS),
        np.ma.array([20, 21]),
        "chr1:20,000-22,000",
        "chr1:20k-20.5k; chr1:21kb-0.022M",
        "chr1:20000-21000 chr1:21000-21001",
        ["chr1:20k-21k", "chr1:21k-22k"],
    ],
)
def test_every_clear_form_masks_the_same_bins(cool, given):
    reasons = hicbalance.balance(cool, blacklist=given).to_frame()["reason"]
    np.testing.assert_array_equal(reasons == "blacklisted", FLAGS)


def test_typed_regions_on_the_command_line(cool, cli):
    assert cli("cool", cool, "--include", "chr1:0-30k;chr1:40k- chr2").code == 0
    inside = np.arange(80) // 10 != 3
    np.testing.assert_array_equal(stored(cool)[0], hicbalance.balance(cool, include=inside).weights)
    for text, words in {
        "chr9:1-2": "no chromosome 'chr9'",
        "chr1:5k-2k": "no bin lies in",
        "chr1:2500-2400": "no bin lies in",
        "chr1:1,5k-20k": "is not a region",
        "absent.bed": "cannot be read",
    }.items():
        assert words in cli("cool", cool, "-f", "--include", text).errors[0]
    Path("chr1").write_text("chr2\t0\t30000\n")  # A file comes first.
    assert hicbalance.balance(cool, include="chr1").masked["outside"] == 50
