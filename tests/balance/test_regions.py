"""Blacklists, included regions and targets."""

import cooler
import numpy as np
import pytest
from maps import random_map, row_sums, stored, write_cool

import hicbalance
from hicbalance import InputError, Reason

SIZES = [50, 40, 30]
MATRIX = random_map(120, depth=200)


@pytest.fixture
def path(tmp_path):
    return write_cool(tmp_path / "map.cool", MATRIX, SIZES)


def text_file(folder, text, name="regions.bed"):
    (folder / name).write_text(text)
    return folder / name


def test_a_blacklist_masks_the_bins_it_touches(path, tmp_path, cli):
    bed = text_file(tmp_path, "chr1\t1500\t3001\nchr2\t39000\t99999\nchrUn\t1\t2\n")
    ran = cli("cool", path, "--blacklist", bed)
    assert ran.err.count("chrUn") == 1
    assert "blacklisted 4" in ran.out
    expected, _ = cooler.balance_cooler(cooler.Cooler(path), blacklist=[1, 2, 3, 89], tol=1e-14)
    np.testing.assert_allclose(stored(path)[0], expected, rtol=1e-6)
    assert "up to date" in cli("cool", path, "--blacklist", bed).out
    assert "another --blacklist" in cli("cool", path).err


def test_other_spellings_are_one_error_for_the_whole_file(sample, tmp_path, cli):
    ran = cli("cool", sample, "--blacklist", text_file(tmp_path, "1\t0\t5\n"))
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "It has '1'; the map has 'chr1'" in ran.err


def test_regions_restrict_the_map_before_the_filters(path, tmp_path):
    inside = np.r_[10:50, 90:120]
    cut = MATRIX * np.outer(*[np.isin(np.arange(120), inside)] * 2)
    expected, _ = cooler.balance_cooler(
        cooler.Cooler(write_cool(tmp_path / "cut.cool", cut, SIZES)),
        tol=1e-14,
        mad_max=0,
        min_nnz=60,
    )
    bed = text_file(tmp_path, "chr1 10000 50000\nchr2 0 40000\nchr3 0 30000\n")
    result = hicbalance.balance(path, include=bed, chroms="chr3,chr1", mad_max=0, min_nnz=60)
    np.testing.assert_allclose(result.weights, expected, rtol=1e-6)
    np.testing.assert_array_equal(np.flatnonzero(result.reasons != Reason.OUTSIDE), inside)


def test_an_empty_include_file_leaves_nothing(path, tmp_path, cli):
    ran = cli("cool", path, "--include", text_file(tmp_path, ""))
    assert "no bin with contacts is left by --include" in ran.errors[0]


@pytest.mark.parametrize("mode", ["genome", "cis", "trans"])
def test_row_sums_follow_the_targets(path, tmp_path, cli, mode):
    lines = "chr1 0 20500 2\nchr1 20500 50000 4\nchr2 0 39000 3\nchr3 0 1000 0\nchr3 1000 30000 3\n"
    profile = np.r_[[2] * 20, 3, [4] * 29, [3] * 39, 0, 0, [3] * 29]
    flags = ["--targets", text_file(tmp_path, lines, "cn.bedgraph")]
    if mode != "genome":
        flags.append(f"--{mode}-only")
    assert "no_target 2" in cli("cool", path, *flags).out
    weights = stored(path)[0]
    wanted = profile[np.isfinite(weights)]
    sums = row_sums(MATRIX, weights, 2, SIZES, mode)
    np.testing.assert_allclose(sums, wanted / wanted.mean(), rtol=1e-8)
    assert cli("check", path).code == 0
    assert "up to date" in cli("cool", path, *flags).out


def test_the_mad_filter_keeps_a_deletion_that_the_targets_declare():
    copies = np.r_[np.ones(90), np.full(10, 0.2)]
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 100)
    matrix = 100 * np.outer(copies * noise, copies * noise)
    assert hicbalance.balance(matrix).masked == {"mad": 10}
    assert hicbalance.balance(matrix, targets=copies).masked == {}


def test_each_masked_bin_has_its_reason():
    matrix = np.full((60, 60), 50.0) * np.outer(*[np.linspace(0.9, 1.1, 60)] * 2)
    for row, factor in [(0, 0), (1, np.arange(60) > 54), (2, 0.001), (3, 0.2)]:
        matrix[row] *= factor
        matrix[:, row] *= factor
    result = hicbalance.balance(matrix, min_count=9, blacklist=[4], include=np.arange(60) != 5)
    labels = ["empty", "few_partners", "low_count", "mad", "blacklisted", "outside"]
    assert result.to_frame()["reason"].tolist() == labels + ["kept"] * 54
    assert result.masked == dict.fromkeys(labels, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": -np.ones(120)}, "not negative"),
        ({"targets": np.ones(7)}, "each of the 120 bins"),
        ({"targets": np.r_[1e-9, np.ones(119)]}, "target of bin 0"),
        ({"blacklist": [120]}, "bin ids below 120"),
        ({"include": [0.5]}, "bin ids"),
        ({"min_nnz": 2.5}, "whole number"),
        ({"cis_only": "no"}, "True or False"),
    ],
)
def test_bad_arguments_are_refused(path, options, message):
    with pytest.raises(InputError, match=message):
        hicbalance.balance(path, **options)
