"""`export` without an output returns the table that it would write."""

import cooler
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, pixel_table, random_map

import hicbalance
from hicbalance import InputError


def balanced_cooler(path, names):
    bins = bin_table([30, 20])
    bins["chrom"] = np.repeat(names, [30, 20])
    cooler.create_cooler(str(path), bins, pixel_table(random_map(50, depth=100)))
    hicbalance.balance_file(path, blacklist=[3, 4])
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return balanced_cooler(tmp_path_factory.mktemp("export") / "a.cool", ["chr1", "chr2"])


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ({}, None),
        ({"stderr": True}, None),
        ({"format": "expected"}, None),
        ({"format": "bedgraph"}, ["chrom", "start", "end", "weight"]),
        ({"format": "bed"}, ["chrom", "start", "end", "reason"]),
        ({"format": "fithic"}, ["chrom", "midpoint", "bias"]),
    ],
)
def test_the_frame_is_the_file(path, tmp_path, given, names):
    assert hicbalance.export(path, tmp_path / "out.txt", **given) is None
    written = pd.read_table(tmp_path / "out.txt", names=names)
    frame = hicbalance.export(path, **given)
    pd.testing.assert_frame_equal(
        frame, written, check_dtype=False, check_categorical=False, rtol=1e-12
    )


def test_the_frame_has_coolers_weights(path):
    weights = cooler.Cooler(str(path)).bins()["weight"][:]
    np.testing.assert_array_equal(hicbalance.export(path)["weight"], weights)
    bedgraph = hicbalance.export(path, format="bedgraph")
    np.testing.assert_array_equal(bedgraph["weight"], weights.dropna())


@pytest.mark.parametrize("names", [["1", "NA"], ["=1+1", '"a']])
def test_chromosome_names_come_back_as_they_are(tmp_path, names):
    path = balanced_cooler(tmp_path / "a.cool", names)
    for form, column in {"tsv": "chrom", "bedgraph": "chrom", "expected": "region1"}.items():
        assert list(hicbalance.export(path, format=form)[column].unique()) == names


def test_a_table_without_rows_keeps_its_columns():
    result = hicbalance.balance(np.full((30, 30), 9), bins={"a": 300}, resolution=10)
    masked = hicbalance.export(result, format="bed")
    assert masked.empty
    assert list(masked) == ["chrom", "start", "end", "reason"]


@pytest.mark.parametrize("given", [{"format": "juicer"}, {"force": True}])
def test_options_for_a_file_need_an_output(path, given):
    with pytest.raises(InputError, match="output="):
        hicbalance.export(path, **given)
