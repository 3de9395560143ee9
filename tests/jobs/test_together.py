"""Balancing samples together, with --shared-mask, --pooled or --prior."""

import itertools
import re
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest
from maps import audit, bin_table, random_map, rewrite_pixels, stored, write_cool
from pages import Page

import hicbalance
from hicbalance import Reason
from hicbalance._errors import StorageError
from hicbalance._jobs.stores import cooler_store

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [70, 50]
DEEP = random_map(120, depth=3000)
MODES = [["--shared-mask"], ["--pooled"], ["--method", "shrink", "--prior", "pooled"]]


def downsample(matrix, depth, seed):
    upper = np.triu(matrix, 2)
    drawn = np.random.default_rng(seed).binomial(upper, depth * len(upper) / 2 / upper.sum())
    return drawn + drawn.T


def error(weights, truth):
    return np.nanstd(np.log(weights / truth))


@pytest.fixture
def files(tmp_path):
    depths = {"a": 14, "b": 40, "c": 300}
    return [
        Path(write_cool(tmp_path / f"{name}.cool", downsample(DEEP, depth, depth), SIZES))
        for name, depth in depths.items()
    ]


@pytest.mark.slow
def test_a_shared_mask_is_one_mask_in_any_order(files, cli):
    alone = [hicbalance.balance(path, method="exact") for path in files]
    ran = cli("cool", *files, "--shared-mask", "--method=exact")
    weights = [stored(path)[0] for path in files]
    assert all((np.isnan(each) == np.isnan(weights[0])).all() for each in weights)
    assert max(audit(path)[1] for path in files) < 1e-8
    only_first = (alone[0].reasons > 0) & (alone[1].reasons == 0) & (alone[2].reasons == 0)
    assert "masked only here" in ran.out
    assert only_first.sum() > 10
    assert stored(files[0])[1]["group_cost"] == only_first.sum()
    assert f"{files[0]}: this sample alone costs the others {only_first.sum()} bins" in ran.err
    for order in itertools.permutations(range(3)):
        results = hicbalance.balance_together([files[k] for k in order], method="exact")
        for k, result in zip(order, results, strict=True):
            np.testing.assert_array_equal(result.weights, weights[k])
            own = alone[k].reasons > 0
            np.testing.assert_array_equal(result.reasons[own], alone[k].reasons[own])
    deepest = results[order.index(2)]
    assert (deepest.reasons[only_first] == Reason.SHARED).all()


def test_masks_settle_where_one_loss_leads_to_another():
    """Each of the bins 11 to 13 has only the bin before as a partner, in one of the samples."""
    first, second = np.ones((2, 14, 14))
    first[10] = first[:, 10] = 0
    for matrix, hanger in ((second, 11), (first, 12), (second, 13)):
        matrix[hanger] = matrix[:, hanger] = 0
    for matrix, hanger in ((second, 11), (first, 12), (second, 13)):
        matrix[hanger, hanger - 1] = matrix[hanger - 1, hanger] = 1
    unfiltered = {"min_nnz": 0, "mad_max": 0, "ignore_diags": 1}
    for result in hicbalance.balance_together([first, second], **unfiltered):
        assert result.converged
        np.testing.assert_array_equal(np.isnan(result.weights), np.arange(14) >= 10)


@pytest.mark.parametrize("method", ["shrink", "vc"])
def test_any_method_shares_a_mask(files, method):
    results = hicbalance.balance_together(files, method=method, cis_only=True)
    assert len({np.isnan(result.weights).tobytes() for result in results}) == 1
    for result in results:
        assert result.converged
        assert result.kept > 20


@pytest.mark.parametrize(
    "flags", [[], ["--cis-only"], ["--method", "shrink"], ["--min-nnz", 60], ["--scale", "counts"]]
)
@pytest.mark.parametrize("depth", [None, 3000])
@pytest.mark.slow
def test_pooled_weights_are_those_of_the_merged_map(files, cli, tmp_path, flags, depth):
    if depth:
        for k, path in enumerate(files):
            write_cool(path, downsample(DEEP, depth, k), SIZES)
    merged = str(tmp_path / "merged.cool")
    cooler.merge_coolers(merged, list(map(str, files)), 10**6)
    assert cli("cool", merged, *flags).code == 0
    assert cli("cool", *files, "--pooled", *flags).code == 0
    for path in files:
        weights = stored(path)[0]
        ratios = weights / stored(merged)[0]
        np.testing.assert_array_equal(np.isnan(weights), np.isnan(stored(merged)[0]))
        assert np.nanmax(ratios) == pytest.approx(np.nanmin(ratios), rel=1e-6)
        x = np.nan_to_num(weights)
        matrix = cooler.Cooler(str(path)).matrix(balance=False)[:]
        if "--cis-only" in flags:
            on_chr1 = np.arange(120) < 70
            matrix = matrix * np.equal.outer(on_chr1, on_chr1)
        total = (x > 0) @ matrix @ (x > 0) if "counts" in flags else (x > 0).sum()
        assert x @ matrix @ x == pytest.approx(total)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_a_column_is_checked_alone_and_the_group_is_redone(files, cli, tmp_path, mode):
    cli("cool", *files, *mode)
    before = [path.read_bytes() for path in files]
    assert cli("cool", *files[::-1], *mode).out.count("up to date") == 3
    assert [path.read_bytes() for path in files] == before
    assert stored(files[0])[1]["hicbalance_format"] == 4
    assert stored(files[0])[1]["group_size"] == 3
    assert "made with another --" in cli("cool", files[0]).errors[0]
    assert cli("check", shutil.copy(files[1], tmp_path / "alone.cool")).code == 0
    rewrite_pixels(files[0], lambda table: table.assign(count=table["count"] + 1))
    assert [cli("check", path).code for path in files] == [1, 0, 0]
    ran = cli("cool", *files, *mode)
    assert ran.code == 0
    assert ran.out.count("stored") == 3
    assert cli("cool", *files[1:], *mode).out.count("stored") == 2
    assert cli("check", *files).code == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda b: b.assign(chrom=b["chrom"].str[3:]), "its chromosome 1 is '1', not 'chr1'"),
        (lambda b: bin_table([60, 60]), "its bin 60 is chr2:0-1,000, not chr1:60,000-61,000"),
        (lambda b: bin_table([70, 49, 1]), "its chromosome 3 is 'chr3', not missing"),
    ],
)
def test_other_bins_are_refused_before_any_work(files, cli, tmp_path, change, words):
    odd = write_cool(tmp_path / "odd.cool", DEEP, bins=change(bin_table(SIZES)))
    before = files[0].read_bytes()
    ran = cli("cool", *files, odd, "--pooled")
    assert ran.code == 1
    assert len(ran.err.splitlines()) == 1
    assert files[0].read_bytes() == before
    assert words in ran.err
    cli("cool", odd)
    assert words in cli("cool", files[0], "--method", "shrink", "--prior", odd).errors[0]


def test_nothing_is_stored_unless_every_sample_is_solved(files, cli):
    before = [path.read_bytes() for path in files[:2]]
    rewrite_pixels(files[2], lambda table: table.assign(count=-1))
    assert len(cli("cool", *files, "--shared-mask").errors) == 1
    rewrite_pixels(files[2], lambda table: table.assign(count=0))
    assert "none are stored for its group" in cli("cool", *files, "--pooled").err
    assert [path.read_bytes() for path in files[:2]] == before


def test_a_failed_store_names_the_files_and_a_rerun_finishes(files, cli, monkeypatch):
    store = cooler_store.store_columns

    def full(path, columns):
        if path == files[1]:
            raise StorageError(f"{path}: no space")
        return store(path, columns)

    with monkeypatch.context() as patch:
        patch.setattr(cooler_store, "store_columns", full)
        ran = cli("cool", *files, "--pooled")
    assert f"{files[0]}, {files[2]} has all the new weights, and {files[1]} has not" in ran.err
    ran = cli("cool", *files, "--pooled")
    assert ran.code == 0
    assert ran.out.count("up to date") == 2
    assert ran.out.count("stored") == 1


def test_each_resolution_is_a_group_and_cells_join_files(sample, tmp_path, cli):
    other = shutil.copyfile(sample, tmp_path / "other.mcool")
    clr = cooler.Cooler(f"{sample}::/resolutions/500000")
    cells = {name: clr.pixels()[:][k::2] for k, name in enumerate("xy")}
    scool = str(tmp_path / "cells.scool")
    cooler.create_scool(scool, clr.bins()[:], cells)
    assert cli("cool", sample, other, scool, "--pooled").code == 0
    sizes = [stored(f"{other}::/resolutions/{n}")[1]["group_size"] for n in (50_000, 500_000)]
    assert sizes == [2, 4]
    copy = tmp_path / "copy.scool"
    assert len(hicbalance.balance_file(scool, shared_mask=True, output=copy, min_nnz=3)) == 2
    assert cli("check", copy).code == 0


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["a.cool", "--pooled"], 2, "--pooled needs two or more matrices"),
        (["a.cool", "./a.cool", "--pooled"], 2, "named twice"),
        (["a.cool", "b.cool", "--pooled", "--shared-mask"], 2, "exclude each other"),
        (
            ["a.cool", "b.cool", "--prior", "pooled", "--method=exact"],
            2,
            "--prior needs --method shrink",
        ),
        (["a.cool", "--method", "shrink", "--prior", "b.cool"], 1, "b.cool: --prior needs conv"),
        (["c.cool", "-f", "--method", "shrink", "--prior", "c.cool"], 1, "is its own --prior"),
    ],
)
def test_a_group_or_prior_that_makes_no_sense_is_refused(
    files, cli, monkeypatch, flags, code, words
):
    monkeypatch.chdir(files[0].parent)
    cli("cool", "c.cool")
    ran = cli("cool", *flags)
    assert ran.code == code
    assert words in ran.err
    with pytest.raises(hicbalance.InputError, match="needs several samples"):
        hicbalance.balance("a.cool", shared_mask=True)


def test_a_prior_helps_as_far_as_it_is_right(tmp_path):
    rng = np.random.default_rng(0)
    bias = rng.lognormal(0, 0.4, 600)
    deep = np.triu(rng.poisson(np.outer(bias, bias)), 2)
    prior = write_cool(tmp_path / "deep.cool", deep + deep.T)
    hicbalance.balance_file(prior)
    shallow = downsample(deep, 5, 1)
    alone = hicbalance.balance(shallow, method="shrink")
    helped = hicbalance.balance(shallow, method="shrink", prior=prior)
    assert error(helped.weights, 1 / bias) < 0.5 * error(alone.weights, 1 / bias)
    assert np.isfinite(helped.weights[(shallow.sum(axis=1) == 0) & (stored(prior)[0] > 0)]).all()
    with h5py.File(prior, "r+") as file:
        file["bins/weight"][:] = rng.permutation(file["bins/weight"][:])
    misled = hicbalance.balance(shallow, method="shrink", prior=prior)
    assert helped.stats["shrink_trust"] == 1
    assert misled.stats["shrink_trust"] == 0
    np.testing.assert_array_equal(misled.weights, alone.weights)


def test_a_lone_column_is_a_prior_only_if_it_holds_weights(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = random_map(80, depth=100)
    cool = write_cool("in.cool", matrix, [50, 30])
    write_cool("gc.cool", matrix, bins=bin_table([50, 30]).assign(gc=np.linspace(0.3, 0.6, 80)))
    line = "cool", cool, "--method", "shrink", "--prior"
    assert "needs converged weights" in cli(*line, "gc.cool").errors[0]
    hicbalance.balance_file(write_cool("deep.cool", matrix, [50, 30]), name="mine")
    assert cli(*line, "deep.cool").code == 0


def test_a_sample_is_not_its_own_prior_through_the_pool():
    """With no bias at all, a pool that is nearly one sample has nothing to tell that sample."""
    flat = np.full((500, 500), 50)
    samples = [downsample(flat, 30, 0), downsample(flat, 0.2, 1)]
    alone = hicbalance.balance(samples[0], method="shrink")
    leaning = hicbalance.balance_together(samples, method="shrink", prior="pooled")[0]
    np.testing.assert_array_equal(leaning.weights, alone.weights)


@pytest.mark.slow
def test_real_draws_share_a_mask(corpus, tmp_path, cli):
    clr = cooler.Cooler(str(corpus / "yeast_10kb.cool"))
    matrix = clr.matrix(balance=False)[:]
    bins = clr.bins()[["chrom", "start", "end"]][:]
    files = [
        write_cool(tmp_path / f"{d}.cool", downsample(matrix, d, d), bins=bins) for d in (9, 12, 60)
    ]
    assert cli("cool", *files, "--shared-mask", "--method=exact").code == 0
    assert len({np.isnan(stored(path)[0]).tobytes() for path in files}) == 1
    for kept, worst in map(audit, files):
        assert kept > 100
        assert worst < 1e-8


@pytest.mark.slow
def test_a_real_replicate_helps_as_a_prior(corpus, tmp_path):
    first, second = (corpus / f"human_hct116_rep{k}_chr22_100kb.cool" for k in (1, 2))
    prior = tmp_path / "rep2.cool"
    hicbalance.balance_file(second, output=prior)
    matrix = cooler.Cooler(str(first)).matrix(balance=False)[:].astype(int)
    shallow = downsample(matrix, 10, 0)
    truth = hicbalance.balance(matrix - shallow).weights
    alone = error(hicbalance.balance(shallow, method="shrink").weights, truth)
    helped = error(hicbalance.balance(shallow, method="shrink", prior=prior).weights, truth)
    assert helped < 0.9 * alone


@pytest.mark.slow
def test_real_cells_keep_most_bins_with_their_pool_as_prior(corpus, tmp_path, cli):
    path = shutil.copyfile(corpus / "mouse_sc_20cells_1mb.scool", tmp_path / "cells.scool")
    pooled = hicbalance.balance_file(path, method="shrink", pooled=True, dry_run=True)
    results = hicbalance.balance_file(path, method="shrink", prior="pooled")
    assert [result.converged for result in results.values()] == [True] * 20
    for group, result in results.items():
        matrix = np.triu(cooler.Cooler(f"{path}::{group}").matrix(balance=False)[:], 2)
        if np.median((matrix + matrix.T).sum(axis=1)) >= 4:
            assert np.isfinite(result.weights[np.isfinite(pooled[group].weights)]).mean() >= 0.9
    assert cli("check", path).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES[:2])
def test_the_report_finds_a_planted_gain(tmp_path, cli, mode):
    gain = np.where((np.arange(120) >= 20) & (np.arange(120) < 35), 2.0, 1.0)
    maps = [
        downsample(DEEP, 2000, 0),
        downsample(DEEP, 3000, 1),
        downsample((DEEP * np.outer(gain, gain)).astype(int), 2000, 2),
    ]
    files = [write_cool(tmp_path / f"<{k}>.cool", m, SIZES) for k, m in enumerate(maps)]
    page = tmp_path / "group.html"
    assert cli("cool", *files, *mode, "--report", page).code == 0
    shown = Page(page)
    assert "3 samples balanced together at 1 kb" in shown.text
    (row,) = shown.table("Lower weights mean")
    assert row["Sample"] == "<2>"
    assert row["Region"] == "chr1:20,000-35,000"
    assert row["Bins"] == "15"
    assert float(row["Ratio of weights"]) == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "regions"), [(1.0, []), (0.67, ["chr3"])])
def test_the_report_finds_a_whole_chromosome_under_noise(
    tmp_path, cli, monkeypatch, factor, regions
):
    monkeypatch.setattr("hicbalance._report.page.MOST_DRAWN", 1)
    deep = random_map(600, depth=300)
    gain = np.repeat([1, 1, factor], 200)
    maps = [downsample(deep, 60, 0), downsample((deep * np.outer(gain, gain)).astype(int), 60, 1)]
    files = [write_cool(tmp_path / f"{k}.cool", m, [200] * 3) for k, m in enumerate(maps)]
    assert cli("cool", *files, "--shared-mask", "--report", tmp_path / "group.html").code == 0
    shown = Page(tmp_path / "group.html")
    assert ("No chromosome or long region differs" in shown.text) == (not regions)
    rows = shown.table("Lower weights mean") if regions else []
    assert [row["Region"].partition(":")[0] for row in rows] == regions
    assert all(int(row["Bins"]) > 150 for row in rows)


@pytest.mark.slow
def test_the_report_sets_two_samples_against_each_other(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gain = np.where(np.arange(300) // 30 == 4, 2, 1)
    write_cool("a.cool", random_map(300, depth=300) * np.outer(gain, gain))
    write_cool("b.cool", random_map(300, depth=300))
    assert cli("cool", "a.cool", "b.cool", "--shared-mask", "--report", "page.html").code == 0
    row = r">a against b<td[^>]*>chr1:120,000-150,000<td>30<td>0\.5"
    assert re.search(row, Path("page.html").read_text())
