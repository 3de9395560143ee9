"""`hicbalance balance`, also called `cool`, and `balance_file`."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import click
import cooler
import h5py
import numpy as np
import pytest
from cooler.cli.balance import balance as cooler_command
from maps import audit, bin_table, pixel_table, random_map, rewrite_pixels, stored, write_cool

import hicbalance
from hicbalance._balance import pipeline
from hicbalance._cli.balance import command

LEVELS = [f"/resolutions/{size}" for size in (50_000, 100_000, 500_000)]
# Each bin of this matrix has at most two partners, so the filters keep none.
TOO_SPARSE = np.eye(40, k=3, dtype=int) + np.eye(40, k=-3, dtype=int)


def balanced(path):
    groups = cooler.fileops.list_coolers(str(path))
    return [g for g in groups if "weight" in cooler.Cooler(f"{path}::{g}").bins().columns]


@pytest.fixture
def lone(tmp_path):
    return Path(write_cool(tmp_path / "lone.cool", random_map(80), [50, 30]))


@pytest.fixture
def mixed(tmp_path):
    """A container whose first matrix has no bin to keep."""
    path = tmp_path / "mixed.mcool"
    write_cool(f"{path}::/0", TOO_SPARSE)
    write_cool(f"{path}::/1", random_map(40, depth=100))
    return path


def test_every_flag_of_cooler_is_taken():
    def spellings(click_command):
        options = [option for option in click_command.params if isinstance(option, click.Option)]
        return {spelling for option in options for spelling in option.opts}

    assert spellings(cooler_command) <= spellings(command)


def test_every_level_is_balanced_and_summarised(sample, cli):
    ran = cli("cool", sample)
    assert ran.code == 0
    assert len(ran.out.splitlines()) == 4
    for level, row in zip(LEVELS, ran.out.splitlines()[1:], strict=True):
        kept, error = audit(f"{sample}::{level}")
        assert error < 1e-8
        assert f"{level} " in row
        assert f" {kept} of " in row


def test_the_column_has_coolers_attributes_and_the_reasons_for_its_mask(lone, cli):
    cli("cool", lone, "--ignore-dist", 2500, "--min-count", 3)
    weights, attrs = stored(lone)
    settings = {"tol": 1e-5, "min_nnz": 10, "min_count": 3, "mad_max": 5, "ignore_diags": 3}
    flags = {"cis_only": False, "converged": True, "divisive_weights": False}
    ours = {"hicbalance_version": hicbalance.__version__, "hicbalance_format": 4, "rtol": 1e-8}
    expected = settings | flags | ours
    assert {key: attrs[key] for key in expected} == expected
    assert attrs["var"] < 1e-5
    assert attrs["scale"] > 1e-5
    with h5py.File(lone) as file:
        assert set(file["bins"]) == {"chrom", "start", "end", "weight"}
        np.testing.assert_array_equal(file["hicbalance/weight/reasons"][:] > 0, np.isnan(weights))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (["{}", "--resolutions", "500000,50000"], [LEVELS[0], LEVELS[2]]),
        (["{}::resolutions/100000"], [LEVELS[1]]),
        (["{}::/resolutions/"], LEVELS),
    ],
)
def test_choosing_matrices(sample, cli, choice, expected):
    assert cli("cool", *[word.format(sample) for word in choice]).code == 0
    assert balanced(sample) == expected


def test_output_leaves_the_input_alone_and_replaces_the_copys_column(lone, tmp_path, cli):
    cooler.balance_cooler(cooler.Cooler(str(lone)), store=True)
    before = lone.read_bytes()
    copy = tmp_path / "copy.cool"
    assert cli("cool", lone, "-o", copy).code == 0
    assert lone.read_bytes() == before
    assert audit(copy)[1] < 1e-8
    assert cli("cool", lone, "-o", copy).code == 1
    assert cli("cool", lone, "-o", copy, "--force").code == 0
    assert cli("cool", lone, "-o", lone, "--force").code != 0
    assert cli("cool", lone, "-o", tmp_path / "none.cool", "--min-nnz", 999).code == 1
    assert sorted(tmp_path.iterdir()) == [copy, lone]


def test_an_existing_column_is_refused_before_any_work(sample, lone, cli):
    cooler.balance_cooler(cooler.Cooler(str(lone)), store=True)
    ran = cli("cool", sample, lone)
    assert ran.code == 1
    assert "'weight' exists. Use --force" in ran.err
    assert balanced(sample) == []
    assert cli("cool", lone, "--name", "newton").code == 0
    assert cli("cool", lone, "--force").code == 0
    np.testing.assert_array_equal(stored(lone)[0], stored(lone, "newton")[0])


def test_stdout_prints_full_precision_and_writes_nothing(lone, cli):
    before = lone.read_bytes()
    ran = cli("cool", lone, "--stdout")
    printed = [float(line) if line else np.nan for line in ran.out.splitlines()]
    np.testing.assert_array_equal(printed, hicbalance.balance(lone).weights)
    assert lone.read_bytes() == before


def test_check_flag_tells_whether_the_column_exists(lone, cli):
    assert cli("cool", lone, "--check").code == 1
    cli("cool", lone)
    ran = cli("cool", lone, "--check")
    assert ran.code == 0
    assert ran.out == f"{lone} is balanced.\n"


def test_dry_run_shows_cutoffs_in_contacts(lone, cli):
    before = lone.read_bytes()
    ran = cli("cool", lone, "--dry-run", "--min-count", 150)
    assert lone.read_bytes() == before
    matrix = np.triu(random_map(80), 2)
    sums = (matrix + matrix.T).sum(axis=1)
    row = next(line for line in ran.out.splitlines() if "--min-count" in line)
    below_cutoff = np.count_nonzero((sums > 0) & (sums < 150))
    assert row.split()[-3:] == ["150", "contacts", str(below_cutoff)]
    mad = hicbalance.balance(lone).cutoffs[-1]
    masked = mad.removes + np.count_nonzero(sums == 0)
    assert masked >= np.count_nonzero(sums < mad.least)
    assert masked <= np.count_nonzero(sums < mad.most)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["absent.cool"], 1, "no such file"),
        (["text.cool"], 1, "not an HDF5 file"),
        (["cut.cool"], 1, "truncated"),
        (["other.h5"], 1, "not a cooler"),
        (["."], 1, "directory"),
        (["sample.mcool::/nope"], 1, "no matrix at /nope. It has /resolutions/50000"),
        (["sample.mcool", "-r", "7"], 1, "It has 50000, 100000, 500000"),
        (["sample.mcool", "--stdout"], 1, "3 matrices where one is needed"),
        (["sample.mcool", "--blacklist", "absent.bed"], 1, "absent.bed"),
        (["sample.mcool", "--chroms", "1"], 1, "names '1', but the map has 'chr1'"),
        (["sample.mcool", "--memory", "100M"], 1, "would do"),
        (["sample.mcool", "-r", "5x"], 2, "takes bin sizes"),
        (["sample.mcool", "--cis-only", "--trans-only"], 2, "exclude each other"),
        (["sample.mcool", "--ignore-diags", "-1"], 2, "--ignore-diags must be"),
        (["sample.mcool", "--rtol", "nan"], 2, "--rtol must be"),
        (["sample.mcool", "-p", "0"], 2, "--nproc must be"),
        (["sample.mcool", "--memory", "lots"], 2, "--memory must be"),
        (["sample.mcool", "--tmpdir", "nowhere"], 2, "not a directory"),
        (["sample.mcool", "--name", "KR"], 2, "cooler divides"),
        (["sample.mcool", "--name", "start", "-f"], 2, "coordinates"),
        (["sample.mcool", "--name", "a/b"], 2, "no slash"),
        (["sample.mcool", "--bogus"], 2, "--bogus"),
        (["sample.mcool", "cut.cool", "-o", "x"], 2, "takes one file"),
    ],
)
def test_bad_input_gets_one_line(sample, cli, monkeypatch, arguments, code, words):
    monkeypatch.chdir(sample.parent)
    before = sample.read_bytes()
    Path("text.cool").write_text("chr1\t1\t2\n" * 200)
    Path("cut.cool").write_bytes(before[:100_000])
    h5py.File("other.h5", "w").close()
    ran = cli("cool", "-q", *arguments)
    assert ran.code == code
    assert ran.out == ""
    assert words in ran.err
    assert len(ran.err.splitlines()) == 1
    assert sample.read_bytes() == before


@pytest.mark.parametrize(
    ("policy", "code", "finite"),
    [
        ("auto", 1, None),
        ("error", 1, None),
        ("discard", 0, None),
        ("store_nan", 0, False),
        ("store_final", 0, True),
    ],
)
def test_convergence_policies(lone, cli, policy, code, finite):
    ran = cli("cool", lone, "--max-iters", 1, "--convergence-policy", policy)
    assert ran.code == code
    assert "not converged after 1 step" in ran.err
    assert bool(balanced(lone)) == (finite is not None)
    if finite is not None:
        weights, attrs = stored(lone)
        assert np.isfinite(weights).any() == finite
        assert not attrs["converged"]
        assert cli("check", lone).code == 1


def test_a_failed_replacement_keeps_the_old_column(lone, cli):
    cli("cool", lone)
    before = lone.read_bytes()
    assert cli("cool", lone, "--force", "--max-iters", 1).code == 1
    assert lone.read_bytes() == before


def test_a_lone_empty_matrix_fails_and_says_what_to_try(mixed, cli):
    ran = cli("cool", f"{mixed}::/0", "--method=exact")
    assert ran.code == 1
    assert "median 2 partners per bin; --min-nnz is 10). Use a coarser resolution" in ran.errors[0]
    assert balanced(mixed) == []


def test_an_empty_matrix_in_a_container_gets_nan(mixed, cli):
    ran = cli("cool", mixed, "--method=exact")
    assert ran.code == 0
    assert f"warning: {mixed}::/0: no bin passes" in ran.err
    weights, attrs = stored(f"{mixed}::/0")
    assert np.isnan(weights).all()
    assert not attrs["converged"]
    assert cli("check", mixed).code == 0
    assert cli("check", f"{mixed}::/0").code == 1
    assert cli("cool", mixed, "--method=exact").out.count("up to date") == 2
    assert cli("cool", mixed, "--force", "--min-nnz", 99).code == 1


def test_one_matrixs_failure_does_not_stop_the_others(mixed):
    with pytest.raises(hicbalance.ConvergenceError, match="::/0: no bin passes"):
        hicbalance.balance_file(mixed, method="exact", convergence_policy="error")
    assert balanced(mixed) == ["/1"]


def test_a_rerun_skips_what_is_done_and_resumes_the_rest(sample, cli):
    first = hicbalance.balance_file(sample, resolutions=100_000)
    ran = cli("cool", sample)
    assert ["up to date" in row for row in ran.out.splitlines()[1:]] == [False, True, False]
    before = sample.read_bytes()
    again = hicbalance.balance_file(sample)
    assert list(again) == LEVELS
    assert again[LEVELS[1]].to_frame().equals(first[LEVELS[1]].to_frame())
    assert again[LEVELS[1]].history == first[LEVELS[1]].history
    assert "made with another --mad-max" in cli("cool", sample, "--mad-max", 3).errors[0]
    assert sample.read_bytes() == before


def test_weights_are_not_stored_beside_changed_pixels(lone, cli, monkeypatch):
    solve = pipeline.balance

    def meanwhile(change):
        def change_and_solve(*arguments):
            change()
            return solve(*arguments)

        monkeypatch.setattr(pipeline, "balance", change_and_solve)

    def add_one_contact(pixels):
        return pixels.assign(count=pixels["count"] + (pixels.index == 9))

    meanwhile(lambda: rewrite_pixels(lone, add_one_contact))
    assert "pixels changed" in cli("cool", lone).errors[0]
    assert balanced(lone) == []
    meanwhile(lambda: cooler.balance_cooler(cooler.Cooler(str(lone)), store=True, store_name="b"))
    assert cli("cool", lone).code == 0


def test_cells_of_a_scool_get_their_own_weights(tmp_path):
    cells = {f"cell {k}": random_map(60, k, 60) for k in range(3)}
    path = str(tmp_path / "cells.scool")
    cooler.create_scool(path, bin_table([60]), {k: pixel_table(m) for k, m in cells.items()})
    results = hicbalance.balance_file(path)
    for name, matrix in cells.items():
        weights = stored(f"{path}::/cells/{name}")[0]
        np.testing.assert_array_equal(weights, hicbalance.balance(matrix).weights)
        np.testing.assert_array_equal(weights, results[f"/cells/{name}"].weights)


def test_matrices_are_found_once_in_any_group(tmp_path):
    path = tmp_path / "odd.h5"
    write_cool(f"{path}::/a/b", random_map(40, depth=100))
    with h5py.File(path, "r+") as file:
        del file["a/b"].attrs["format"]
        file["a/loop"] = file["a"]
        file["nowhere"] = h5py.SoftLink("/gone")
    assert list(hicbalance.balance_file(path)) == ["/a/b"]


def test_warnings_name_the_flag_that_helps(lone, cli):
    assert "lower --min-count" in cli("cool", lone, "--dry-run", "--min-count", 250).err
    bias = np.r_[1e-5, np.ones(29)]
    matrix = np.outer(bias, bias)
    with pytest.warns(hicbalance.HicBalanceWarning, match=r"span a factor of 1e\+05.*method="):
        assert hicbalance.balance(matrix, mad_max=0).converged


@pytest.mark.slow
def test_bars_on_a_terminal_and_plain_lines_in_a_log(sample):
    words = [sys.executable, "-m", "hicbalance", "cool", sample, "--dry-run"]
    log = subprocess.run(words, capture_output=True, check=True).stderr
    lines = [line for line in log.splitlines() if not line.startswith(b"compiling")]
    assert [line.startswith(b"working on") for line in lines] == [True, True, True, False]
    assert b"\r" not in log
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb") as terminal:
        size = {"TQDM_NCOLS": "100", "TQDM_NROWS": "20"}
        subprocess.run(words, stdout=terminal, stderr=terminal, check=True, env=os.environ | size)
        assert b"reading:   0%|" in screen.read(4000)


@pytest.mark.slow
def test_json_and_report_are_written_beside_the_weights(lone, tmp_path, cli):
    summary, page, copy = (tmp_path / name for name in ("s.json", "r.html", "copy.cool"))
    assert cli("cool", lone, "-o", copy, "--json", summary, "--report", page).code == 0
    assert json.loads(summary.read_text())["matrices"][0]["result"]["kept"] == audit(copy)[0]
    assert "copy.cool" in page.read_text()
    assert cli("cool", tmp_path / "absent.cool", "--json", summary).code == 1
    assert "no such file" in json.loads(summary.read_text())["errors"][0]
    assert "is an HDF5 file" in cli("cool", lone, "--json", copy).errors[0]
    assert balanced(lone) == []


@pytest.mark.parametrize("resolutions", [[], "50000N", ["50.000"], 0.5, True])
def test_resolutions_must_be_numbers(sample, resolutions):
    with pytest.raises(hicbalance.InputError, match="takes bin sizes"):
        hicbalance.balance_file(sample, resolutions=resolutions)
    for size in (1e5, "100kb", "0.1 Mb", ["100000"]):
        assert list(hicbalance.balance_file(sample, resolutions=size)) == [LEVELS[1]]


def test_a_copy_that_keeps_old_weights_says_so(lone, tmp_path, cli):
    cli("cool", lone)
    copy = tmp_path / "copy.cool"
    ran = cli("cool", lone, "-o", copy, "--max-iters", 1, "--convergence-policy", "discard")
    assert f"{copy}: the input's own column 'weight' is left" in ran.err


def test_balance_and_cool_are_one_command(sample, cli):
    assert "stored" in cli("balance", sample).out
    assert "up to date" in cli("cool", sample).out
