"""The default on each kind of map: shallow, a draft, a tumour, a capture, a missing chromosome."""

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
    assert (balance(matrix).stats["method"], balance(matrix).warnings) == ("shrink", ())


@pytest.mark.parametrize("length", [1, 2, 5, 10])
@pytest.mark.parametrize("real", [[300], [300, 200]])
def test_a_draft_keeps_its_real_chromosomes(length, real):
    matrix, end = planted(3000)[0], sum(real)
    whole, draft = balance(matrix), balance(matrix, real + [length] * ((BINS - end) // length))
    shares = [np.isfinite(result.weights[:end]).mean() for result in (whole, draft)]
    assert abs(shares[0] - shares[1]) < 0.03


def test_a_drafts_small_contigs_are_judged_against_the_genome():
    matrix = planted(3000, np.where(np.arange(BINS) == 550, 0.2, 1))[0]
    assert balance(matrix, [300] + [1] * 300).reasons[550] == Reason.MAD
    assert balance(matrix, [300] + [1] * 300, preset="cooler").kept < 500


@pytest.mark.parametrize(("lo", "hi"), [(0, 60), (100, 130), (380, 440)])
def test_a_lost_copy_is_kept_and_mentioned_but_a_poor_bin_in_it_is_not(lo, hi):
    dose = np.where(between(lo, hi), 0.5, 1)
    dose[lo + 15] = 0.1
    matrix = planted(5000, dose, cis=np.minimum)[0]
    result = balance(matrix)
    assert np.isfinite(result.weights[lo:hi]).mean() > 0.9
    assert result.reasons[lo + 15] == Reason.MAD
    assert "lost copy" in result.warnings[0]
    assert np.isfinite(balance(matrix, preset="cooler").weights[lo:hi]).mean() < 0.5


@pytest.mark.parametrize("baited", [between(100, 160), between(20, 60) | between(350, 400)])
def test_a_capture_is_balanced_as_include_would(baited):
    matrix = planted(5000, np.where(baited, 1, 0.1))[0]
    result = balance(matrix)
    np.testing.assert_array_equal(result.reasons == Reason.OFF_TARGET, ~baited)
    chosen = balance(matrix, include=baited)
    np.testing.assert_allclose(result.weights, chosen.weights, rtol=1e-7)
    assert chosen.warnings == ()
    assert f"chr1:{baited.argmax() * 1000:,}-" in result.warnings[0]


@pytest.mark.parametrize(
    ("dose", "sizes", "cis"),
    [
        (np.where(np.arange(BINS) % 12 == 0, 1, 0.02), SIZES, np.multiply),
        (np.where(between(100, 112), 1, 0.05), SIZES, np.minimum),
        (np.where(between(580, BINS), 1, 0.02), [300, 280, 20], np.multiply),
    ],
    ids=["scattered baits", "an amplicon", "an organelle"],
)
def test_what_is_no_capture(dose, sizes, cis):
    assert "off_target" not in balance(planted(50_000, dose, cis=cis)[0], sizes).masked


def test_a_capture_is_decided_once_for_all_levels(tmp_path, cli):
    matrix = planted(5000, np.where(between(100, 160), 1, 0.1))[0]
    path, levels = write_cool(tmp_path / "a.cool", matrix, SIZES), tmp_path / "a.mcool"
    built = hicbalance.zoomify(path, resolutions=[2000, 6000])
    assert [result.masked["off_target"] for result in built.values()] == [540, 270, 90]
    assert cli("cool", levels).out.count("up to date") == 3
    assert cli("check", levels).code == 0
    alone = hicbalance.balance(levels, resolution=6000)
    np.testing.assert_array_equal(alone.reasons, built["/resolutions/6000"].reasons)


@pytest.mark.parametrize("flag", ["--shared-mask", "--pooled"])
def test_a_group_has_one_method_and_every_output_names_it(tmp_path, cli, flag):
    paths = [write_cool(tmp_path / f"{n}.cool", planted(n, seed=n)[0], SIZES) for n in (20, 200)]
    ran, method = cli("cool", *paths, flag, "--json", tmp_path / "j"), "exact"
    method = "shrink" if flag == "--shared-mask" else method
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


def test_cells_are_told_once_of_the_pool(tmp_path, cli):
    cells = {f"c{k}": pixel_table(planted(6, seed=k)[0]) for k in range(4)}
    cooler.create_scool(str(path := tmp_path / "a.scool"), bin_table(SIZES), cells)
    warnings = [line for line in cli("cool", path).err.splitlines() if "warning" in line]
    assert [line.endswith("--prior pooled.") for line in warnings] == [True]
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
    before, ran = earlier.read_bytes(), cli("cool", earlier)
    assert (ran.code, "up to date" in ran.out) == (0, True)
    assert "Today's default would do better, with the method shrink" in ran.err
    assert "better" not in cli("cool", earlier, "--preset", "cooler").err
    assert earlier.read_bytes() == before
    assert "shrink" in cli("cool", earlier, "--force").out


def test_an_earlier_releases_stale_column_needs_force(tmp_path, cli):
    path = Path(shutil.copy(RELEASED / "deep.cool", tmp_path))
    with h5py.File(path, "r+") as file:
        file["pixels/count"][5] += 500
    before, ran = path.read_bytes(), cli("cool", path)
    assert (ran.code, "--force" in ran.errors[0], path.read_bytes()) == (1, True, before)


@pytest.mark.parametrize("version", [8, 9])
def test_the_defaults_vectors_are_checked_and_earlier_ones_stay(tmp_path, cli, version):
    path = write_hic(tmp_path / "a.hic", contacts(size=1500), version)
    assert cli("hic", path, "-r", 100, "--preset", "cooler").code == 0
    before, ran = path.read_bytes(), cli("hic", path, "-r", 100)
    assert (ran.code, "would do better" in ran.err, path.read_bytes()) == (0, True, before)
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


@pytest.mark.parametrize("source", ["a.cool", "a.mcool", "a.hic"])
def test_a_coarse_copy_of_a_capture_follows_the_finest_level(tmp_path, monkeypatch, cli, source):
    monkeypatch.chdir(tmp_path)
    baited = between(100, 160)
    write_cool("a.cool", planted(5000, np.where(baited, 1, 0.1))[0], SIZES)
    hicbalance.convert("a.cool", ["a.mcool", "a.hic"], resolutions=[1000, 20_000], balance=False)
    (built,) = hicbalance.convert(source, "b.cool", resolutions=20_000, ignore_diags=0).values()
    matched = hicbalance.match(source, "m", resolutions=20_000, contacts=100_000, ignore_diags=0)
    for result in (built, matched["m/a.mcool"]["/resolutions/20000"]):
        np.testing.assert_array_equal(np.isfinite(result.weights), baited[::20])
    assert cli("check", "b.cool").code == 0


def test_messages_name_a_capture_that_is_to_blame(tmp_path, cli):
    doses = {"capture": np.where(between(100, 160), 1, 0.1), "whole": 1}
    paths = [write_cool(tmp_path / k, planted(5000, dose)[0], SIZES) for k, dose in doses.items()]
    (error,) = cli("cool", paths[0], "--blacklist", "chr1:90k-170k").errors
    assert "no bin of the captured regions is left by --blacklist" in error
    assert "is a region capture, so the others lose" in cli("cool", *paths, "--shared-mask").err


def test_a_sparse_scaffold_beside_real_chromosomes_is_no_capture():
    dose = np.where(between(300, BINS) & ~between(400, 430), 0.01, 1.0)
    dose[400:430] = 0.4
    result = balance(planted(20_000, dose)[0], [150, 150, 300])
    assert "off_target" not in result.masked
    assert np.isfinite(result.weights[:300]).mean() > 0.95


def test_a_capture_is_found_beside_an_organelle():
    baited = between(100, 160)
    matrix = planted(5000, np.where(baited | between(585, BINS), 1, 0.1))[0]
    result = balance(matrix, [300, 285, 15])
    np.testing.assert_array_equal(result.reasons == Reason.OFF_TARGET, ~baited)


def test_a_contig_shorter_than_a_bin_is_judged_by_its_length():
    widths = np.where(between(500, BINS), np.linspace(0.05, 1, BINS)[::-1] + 0.02, 1).round(3)
    bins = bin_table([500] + [1] * 100)
    bins["end"] = bins["start"] + (1000 * widths).astype(int)
    seen = widths * np.where(np.arange(BINS) == 510, 0.2, 1)
    means = 300 * np.outer(*[seen * np.random.default_rng(0).lognormal(0, 0.1, BINS)] * 2)
    upper = np.triu(np.random.default_rng(1).poisson(means))
    result = hicbalance.balance(upper + upper.T, bins=bins)
    assert np.isfinite(result.weights[500:]).mean() > 0.9
    assert np.isnan(result.weights[510])


def test_short_chromosomes_need_fewer_partners_in_cis(tmp_path, cli):
    sizes = [8, 10, 12] * 20
    path = write_cool(tmp_path / "a.cool", matrix := planted(3000)[0], sizes)
    assert balance(matrix, sizes, cis_only=True, preset="cooler").kept < 0.1 * BINS
    result = balance(matrix, sizes, cis_only=True, mad_max=0)
    assert (result.stats["method"], result.warnings) == ("exact", ())
    assert result.kept > 0.9 * BINS
    assert balance(matrix, sizes, cis_only=True, min_nnz=10).kept < 0.1 * BINS
    assert cli("cool", path, "--cis-only").code == cli("check", path).code == 0
    assert "up to date" in cli("cool", path, "--cis-only").out


def test_the_rows_of_one_chromosome_are_sent_to_chroms():
    matrix = planted(30_000)[0]
    matrix[100:, 100:] = 0
    result = balance(matrix, [100, 250, 250], method="exact")
    assert "name the others in chroms" in result.warnings[0], result
