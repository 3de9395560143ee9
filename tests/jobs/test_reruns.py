"""Running the same command again."""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import audit, pixel_table, random_map, rewrite_pixels, stored, write_cool

import hicbalance

MATRIX = random_map(80, depth=100)


def without(bins):
    kept = ~np.isin(np.arange(80), bins)
    return MATRIX * np.outer(kept, kept)


@pytest.fixture
def path(tmp_path):
    return Path(write_cool(tmp_path / "map.cool", MATRIX, [50, 30]))


def test_a_column_that_cooler_zoomify_copied_needs_no_force(path, tmp_path, cli):
    cli("cool", path)
    levels = tmp_path / "map.mcool"
    cooler.zoomify_cooler(str(path), str(levels), [1000, 2000], chunksize=10**6)
    ran = cli("cool", levels)
    assert ran.code == 0
    assert "warning" not in ran.err
    np.testing.assert_array_equal(stored(f"{levels}::/resolutions/1000")[0], stored(path)[0])
    assert audit(f"{levels}::/resolutions/2000")[1] < 1e-8
    assert cli("cool", levels).out.count("up to date") == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["--targets", "targets.bedgraph"],
        ["--min-nnz", 999, "--convergence-policy", "store_nan"],
        ["--max-iters", 1, "--convergence-policy", "store_final"],
    ],
)
def test_any_column_of_ours_is_made_again_without_its_extras(path, cli, monkeypatch, flags):
    monkeypatch.chdir(path.parent)
    Path("targets.bedgraph").write_text("chr1 0 50000 2\nchr2 0 30000 3\n")
    cli("cool", path, *flags)
    before = stored(path)[0]
    with h5py.File(path, "r+") as file:
        del file["hicbalance"]
    assert cli("cool", path, *flags).code == 0
    np.testing.assert_array_equal(stored(path)[0], before)
    assert "unrecorded" not in cli("export", path).out


def test_changed_pixels_are_balanced_again_with_a_warning(path, cli):
    cli("cool", path)
    rewrite_pixels(path, lambda table: table.assign(count=table["count"] + 1))
    ran = cli("cool", path)
    assert ran.code == 0
    assert "did not fit the pixels, and is made again" in ran.err
    assert audit(path)[1] < 1e-8


@pytest.mark.parametrize("partners", [0, 3])
def test_masked_bins_that_gain_contacts_make_a_column_stale(tmp_path, cli, partners):
    """Only contacts among masked bins are added, so no kept row sum moves."""
    old = without(range(60, 80))
    old[60:, 60:] = np.eye(20, k=5) + np.eye(20, k=-5) if partners else 0
    path = write_cool(tmp_path / "map.cool", old)
    cli("cool", path, "--mad-max", 0)
    new = old.copy()
    new[60:, 60:] = 9
    rewrite_pixels(path, lambda _: pixel_table(new))
    assert "20 masked bins have gained contacts" in cli("check", path).errors[0]
    assert "up to date" not in cli("cool", path, "--mad-max", 0).out
    assert np.isfinite(stored(path)[0][60:]).all()


def test_unbalanceable_bins_are_judged_again(tmp_path, cli):
    old = without(range(74, 80))
    old[74, 77:] = old[77:, 74] = 5
    path = Path(write_cool(tmp_path / "map.cool", old))
    flags = ["--min-nnz", 0, "--mad-max", 0]
    assert "unbalanceable 4" in cli("cool", path, *flags).out
    before = path.read_bytes()
    assert "up to date" in cli("cool", path, *flags).out
    assert path.read_bytes() == before
    old[77, 79] = old[79, 77] = 5
    rewrite_pixels(path, lambda _: pixel_table(old))
    assert "up to date" not in cli("cool", path, *flags).out
    assert np.isfinite(stored(path)[0][74])


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_fractions_and_repeated_pixels_never_make_a_sound_mask_stale(tmp_path, cli, seed):
    path = write_cool(tmp_path / "map.cool", random_map(80, seed, depth=4) / 7)
    if seed % 2:
        rewrite_pixels(path, lambda table: pd.concat([table, table[::2]]))
    hicbalance.balance_file(path, min_nnz=22, min_percentile=10)
    assert cli("check", path).code == 0
    assert "up to date" in cli("cool", path, "--min-nnz", 22, "--min-percentile", 10).out


def test_an_up_to_date_row_shows_no_steps(path, cli):
    cli("cool", path)
    assert cli("cool", path).out.splitlines()[1].split()[4] == "-"


@pytest.fixture
def cells(tmp_path, cli):
    """Two balanced cells, one of 40 bins and one of 60."""
    path = tmp_path / "cells.scool"
    bins = cooler.binnify(pd.Series({"chr1": 80_000}), 1000)
    tables = {"a": pixel_table(without(range(40, 80))), "b": pixel_table(without(range(20)))}
    cooler.create_scool(str(path), bins, tables)
    assert cli("cool", path).code == 0
    return path


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "no bin passes the filters"), (["--shared-mask"], "--shared-mask leaves no bin")],
)
def test_a_run_that_finds_no_weights_keeps_the_old_ones(cells, cli, flags, cause):
    before = cells.read_bytes()
    ran = cli("cool", cells, "--force", "--min-nnz", 45 if flags else 999, *flags)
    assert ran.code == 1
    assert ran.out.count("empty, failed") == 2
    assert cause in ran.err
    assert cells.read_bytes() == before


def test_an_empty_matrix_loses_its_old_weights_only_if_that_is_asked_for(cells, cli):
    old = stored(f"{cells}::/cells/a")[0]
    ran = cli("cool", cells, "--force", "--min-nnz", 45)
    assert ran.code == 1
    assert "Its old weights stay" in ran.errors[0]
    np.testing.assert_array_equal(stored(f"{cells}::/cells/a")[0], old)
    assert cli("cool", cells, "-f", "--min-nnz", 45, "--convergence-policy", "store_nan").code == 0
    assert np.isnan(stored(f"{cells}::/cells/a")[0]).all()
    assert audit(f"{cells}::/cells/b")[1] < 1e-8


def test_a_bin_that_juicers_limit_masks_does_not_make_a_column_stale(tmp_path, cli):
    matrix = np.full((40, 40), 1000)
    matrix[9] = matrix[:, 9] = 2
    path = write_cool(tmp_path / "faint.cool", matrix)
    assert "faint 1" in cli("cool", path, "--preset", "juicer").out
    assert cli("check", path).code == 0
    assert "up to date" in cli("cool", path, "--preset", "juicer").out
