"""What the default decides, for one map and for a group, and how a rerun judges by it."""

import json
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest
from hics import contacts, write_hic
from maps import audit, bin_table, pixel_table, stored, write_cool
from planted import BINS, SIZES, balance, between, planted

import hicbalance
from hicbalance import Reason

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
RELEASED = Path(__file__).parents[1] / "released" / "0.2.0"


def test_weights_that_would_run_away_are_shrunk():
    matrix = planted(3000)[0]
    matrix[:, 500:] = matrix[500:] = 0
    matrix[500:, 500:] = planted(3000)[0][:100, :100] * 10**9
    assert "span a factor" in balance(matrix, method="exact").warnings[0]
    assert balance(matrix).stats["method"] == "shrink"
    assert balance(matrix).warnings == ()


@pytest.mark.parametrize("flag", ["--shared-mask", "--pooled"])
def test_a_group_has_one_method_and_every_output_names_it(tmp_path, cli, flag):
    paths = [write_cool(tmp_path / f"{n}.cool", planted(n, seed=n)[0], SIZES) for n in (20, 200)]
    ran = cli("cool", *paths, flag, "--json", tmp_path / "j")
    method = "shrink" if flag == "--shared-mask" else "exact"
    assert ran.out.count(f" {method}") == 2
    assert [stored(path)[1]["method"] for path in paths] == [method] * 2
    entries = json.loads((tmp_path / "j").read_text())["matrices"]
    assert [entry["result"]["settings"]["method"] for entry in entries] == [method] * 2
    assert cli("check", *paths).code == 0
    assert cli("cool", *paths, flag).out.count("up to date") == 2


def test_a_shared_mask_names_the_chromosome_that_a_sample_lacks(tmp_path, cli):
    doses = {"male": 1, "female": np.where(between(500, BINS), 0.002, 1)}
    paths = [
        write_cool(tmp_path / f"{k}.cool", planted(500, d)[0], SIZES) for k, d in doses.items()
    ]
    err = cli("cool", *paths, "--shared-mask").err
    assert "female.cool: this sample has hardly any contacts on chr3" in err
    assert "Leave it out" not in err


def test_a_pooled_prior_is_advised_once_for_all_cells(tmp_path, cli):
    cells = {f"c{k}": pixel_table(planted(6, seed=k)[0]) for k in range(4)}
    path = tmp_path / "a.scool"
    cooler.create_scool(str(path), bin_table(SIZES), cells)
    (warning,) = [line for line in cli("cool", path).err.splitlines() if "warning" in line]
    assert warning.endswith("--prior pooled.")
    assert "warning" not in cli("cool", path, "--prior", "pooled", "-f").err


@pytest.fixture
def earlier(tmp_path, cli):
    """A shallow map with the exact weights that release 0.2.0 stored by default."""
    path = Path(write_cool(tmp_path / "old.cool", planted(14)[0], SIZES))
    assert cli("cool", path, "--preset", "cooler").code == 0
    with h5py.File(path, "r+") as file:
        attrs = file["bins/weight"].attrs
        attrs["hicbalance_format"] = 2
        for key in ("chosen", "median_contacts", "whole_counts", "share_with_1000"):
            del attrs[key]
    return path


def test_an_earlier_releases_column_stays_and_is_told_of_the_better_default(earlier, cli):
    before = earlier.read_bytes()
    ran = cli("cool", earlier)
    assert ran.code == 0
    assert "up to date" in ran.out
    assert "Today's default would do better, with the method shrink" in ran.err
    assert "better" not in cli("cool", earlier, "--preset", "cooler").err
    assert earlier.read_bytes() == before
    assert "shrink" in cli("cool", earlier, "--force").out


def test_an_earlier_releases_stale_column_needs_force(tmp_path, cli):
    path = Path(shutil.copy(RELEASED / "deep.cool", tmp_path))
    with h5py.File(path, "r+") as file:
        file["pixels/count"][5] += 500
    before = path.read_bytes()
    ran = cli("cool", path)
    assert ran.code == 1
    assert "--force" in ran.errors[0]
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", [8, 9])
def test_the_defaults_vectors_are_checked_and_earlier_ones_stay(tmp_path, cli, version):
    path = write_hic(tmp_path / "a.hic", contacts(size=1500), version)
    assert cli("hic", path, "-r", 100, "--preset", "cooler").code == 0
    before = path.read_bytes()
    ran = cli("hic", path, "-r", 100)
    assert ran.code == 0
    assert "would do better" in ran.err
    assert path.read_bytes() == before
    assert cli("check", path, "-r", 100).code == 0
    assert "shrink" in cli("hic", path, "--force").out
    assert cli("check", path).code == 0
    assert cli("hic", path).out.count("up to date") == 2


@pytest.mark.slow
def test_on_ordinary_deep_maps_the_mask_is_nearly_coolers(corpus, tmp_path):
    for source in sorted(corpus.glob("*cool")):
        theirs = hicbalance.balance_file(
            source, preset="cooler", dry_run=True, convergence_policy="store_nan"
        )
        for group, result in hicbalance.balance_file(source, output=tmp_path / source.name).items():
            assert not any(word in " ".join(result.warnings) for word in ("noise", "masks", "span"))
            assert result.kept or not result.stats["median_contacts"]
            if result.stats["method"] == "exact":
                differs = np.isnan(result.weights) != np.isnan(theirs[group].weights)
                assert differs[result.reasons != Reason.ABSENT].mean() < 0.015
                assert audit(f"{tmp_path / source.name}::{group}")[1] <= 1e-8


def test_short_chromosomes_need_fewer_partners_in_cis(tmp_path, cli):
    sizes = [8, 10, 12] * 20
    matrix = planted(3000)[0]
    path = write_cool(tmp_path / "a.cool", matrix, sizes)
    assert balance(matrix, sizes, cis_only=True, preset="cooler").kept < 0.1 * BINS
    result = balance(matrix, sizes, cis_only=True, mad_max=0)
    assert result.stats["method"] == "exact"
    assert result.warnings == ()
    assert result.kept > 0.9 * BINS
    assert balance(matrix, sizes, cis_only=True, min_nnz=10).kept < 0.1 * BINS
    assert cli("cool", path, "--cis-only").code == 0
    assert cli("check", path).code == 0
    assert "up to date" in cli("cool", path, "--cis-only").out


def test_a_rerun_asks_what_the_default_would_choose(tmp_path, cli):
    matrix = planted(3000)[0]
    short = write_cool(tmp_path / "short.cool", matrix, [8, 10, 12] * 19 + [30])
    long = write_cool(tmp_path / "long.cool", matrix, SIZES)
    assert cli("cool", short, long, "--cis-only", "--min-nnz", 10).code == 0
    assert "made with another --min-nnz" in cli("cool", short, "--cis-only").errors[0]
    assert "up to date" in cli("cool", long, "--cis-only").out


@pytest.mark.parametrize(
    ("depth", "sizes", "options", "partners"),
    [
        (3000, [12] * 50, {}, 3),
        (3000, [8] * 60 + [20] * 6, {}, 5),
        (3000, [8] * 10 + [20] * 26, {}, 10),
        (3000, [12] * 50, {"chroms": "chr1,chr2"}, 10),
        (20, [12] * 50, {"method": "exact"}, 10),
    ],
    ids=["short", "mostly short", "mostly long", "few bins", "shallow"],
)
def test_the_default_min_nnz_follows_the_possible_partners(depth, sizes, options, partners):
    assert balance(planted(depth)[0], sizes, cis_only=True, **options).stats["min_nnz"] == partners


def test_values_that_are_not_counts_may_be_shallow_and_get_coolers_filter():
    factors = np.random.default_rng(0).uniform(0.9, 1, BINS)
    fractions = planted(3000)[0] * np.outer(factors, factors)
    assert balance(fractions, [12] * 50, cis_only=True).stats["min_nnz"] == 10


def test_shrinking_does_not_hide_that_no_trans_only_weights_exist():
    assert balance(planted(30)[0], [400, 100, 100], trans_only=True).stats["method"] == "exact"


def test_chroms_is_advised_for_an_extract_of_one_chromosomes_rows():
    matrix = planted(30_000)[0]
    matrix[100:, 100:] = 0
    result = balance(matrix, [100, 250, 250], method="exact")
    assert "name the others in chroms" in result.warnings[0], result
