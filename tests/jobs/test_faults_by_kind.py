"""Faults that once lost work, misread an input, broke a bound or blamed the wrong thing."""

import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hics import Norms, write_hic
from maps import bin_table, random_map, rewrite_pixels, stored, write_cool
from matplotlib.figure import Figure
from scipy import sparse

import hicbalance
from hicbalance import InputError, poset
from hicbalance._balance import pipeline
from hicbalance._balance.genome import Genome
from hicbalance._contacts import budget
from hicbalance._formats.text import bed, table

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


def meanwhile(monkeypatch, job):
    """Run another job from inside the next solve."""
    balance = pipeline.balance

    def interrupted(*arguments):
        monkeypatch.setattr(pipeline, "balance", balance)
        job()
        return balance(*arguments)

    monkeypatch.setattr(pipeline, "balance", interrupted)


# A run destroys something good.


def test_a_shallow_pilot_does_not_erase_the_deep_samples_weights(cli):
    write_cool("deep.cool", MATRIX, SIZES)
    # Every bin has enough partners only once its neighbour's are added.
    near = np.abs(np.subtract.outer(np.arange(80), np.arange(80)))
    write_cool("pilot.cool", (near % 11 == 5).astype(int) * (near < 45), SIZES)
    hicbalance.zoomify("deep.cool", resolutions=2000)
    hicbalance.zoomify("pilot.cool", resolutions=2000, balance=False)
    before, _ = stored("deep.mcool::resolutions/1000")
    ran = cli("cool", "deep.mcool", "pilot.mcool", "--shared-mask", "--force", "--min-nnz", 9)
    assert ran.code == 1
    assert np.isfinite(stored("pilot.mcool::resolutions/2000")[0]).any()
    np.testing.assert_array_equal(stored("deep.mcool::resolutions/1000")[0], before)


@pytest.mark.parametrize("mode", [["--cis-only"], []])
def test_one_chromosome_does_not_erase_the_others_vectors(cli, mode):
    hic = write_hic(Path("a.hic"))
    line = ["--name", "KR", "--min-nnz", 3, *mode]
    assert cli("hic", hic, *line).code == 0
    before = Norms(hic).vectors
    cli("hic", hic, *line, "--chroms", "one", "--force", "--ignore-diags", 1)
    after = Norms(hic).vectors
    for key, vector in before.items():
        assert np.array_equal(after[key], vector, equal_nan=True) == (key[3] != 1 or not mode)


def test_a_run_without_weights_changes_nothing(cli):
    for k in range(3):
        write_cool(f"cells.scool::cells/{k}", random_map(25, k))
    before = Path("cells.scool").read_bytes()
    ran = cli("cool", "cells.scool", "--shared-mask", "--method", "exact", "--min-nnz", 30)
    assert ran.code == 1
    assert Path("cells.scool").read_bytes() == before
    assert cli("cool", "cells.scool", "--shared-mask", "--method", "shrink").code == 0


def test_the_later_of_two_jobs_does_not_replace_the_earlier(cool, monkeypatch):
    expected = hicbalance.balance(cool, ignore_diags=1).weights
    meanwhile(monkeypatch, lambda: hicbalance.balance_file(cool, ignore_diags=1))
    with pytest.raises(InputError, match="exists, made with another ignore_diags"):
        hicbalance.balance_file(cool)
    np.testing.assert_array_equal(stored(cool)[0], expected)


def test_two_fills_at_once_give_what_two_in_turn_give(monkeypatch):
    def fill(path, chrom):
        hicbalance.balance_file(path, fill=True, name="KR", chroms=chrom)

    in_turn = write_hic(Path("a.hic"))
    at_once = write_hic(Path("b.hic"))
    for chrom in ("two", "one"):
        fill(in_turn, chrom)
    meanwhile(monkeypatch, lambda: fill(at_once, "two"))
    fill(at_once, "one")
    expected = Norms(in_turn)
    found = Norms(at_once)
    assert set(found.expected["KR", "BP", 100][1]) == {1, 2}
    np.testing.assert_equal(found.vectors, expected.vectors)
    np.testing.assert_equal(found.expected, expected.expected)


@pytest.mark.parametrize("group", ["/", "/resolutions/1000"])
def test_zoomify_carries_over_or_names_all_content(cli, group):
    write_cool(f"in.h5::{group}", MATRIX, bins=bin_table(SIZES).assign(gc=0.4))
    described = ["pixels", "pixels/count", "pixels/score", "bins/start", "bins/gc", "chroms/name"]
    with h5py.File("in.h5", "r+") as file:
        level = file[group]
        file.attrs["lab"] = "ours"
        level["pixels/score"] = score = level["pixels/count"][:] / 2
        level["pixels/label"] = np.full(len(score), b"x")
        level["loops"] = [1, 2]
        file["notes"] = [3]
        for name in described:
            level[name].attrs["unit"] = name
    ran = cli("zoomify", "in.h5", "-r", 2000, "-o", "out.mcool")
    assert ran.code == 0
    assert all(name in ran.err for name in ("pixels/label", "loops", "notes"))
    with h5py.File("out.mcool") as file:
        level = file["resolutions/1000"]
        np.testing.assert_array_equal(level["pixels/score"], score)
        assert [level[name].attrs["unit"] for name in described] == described
        assert file["resolutions/2000" if group == "/" else "/"].attrs["lab"] == "ours"
    ran = cli("zoomify", "in.h5", "-r", 2000, "--only", "-o", "out.cool")
    assert "bins/gc, pixels/score" in ran.err
    assert cooler.Cooler("out.cool").info["lab"] == "ours"


# An input is misread in silence.


@pytest.mark.parametrize("count", [np.nan, -1.0])
def test_zoomify_does_not_sum_a_bad_count_away(cool, cli, count):
    rewrite_pixels(cool, lambda t: t.assign(count=t["count"].mask(t.index == 1, count)))
    ran = cli("zoomify", cool, "-r", 2000, "--only")
    assert (ran.code, Path("in.mcool").exists()) == (1, False)
    assert "pixel 1 " in ran.errors[0]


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


def test_a_lone_column_is_a_prior_only_if_it_holds_weights(cool, cli):
    write_cool("gc.cool", MATRIX, bins=bin_table(SIZES).assign(gc=np.linspace(0.3, 0.6, 80)))
    line = "cool", cool, "--method", "shrink", "--prior"
    assert "needs converged weights" in cli(*line, "gc.cool").errors[0]
    hicbalance.balance_file(write_cool("deep.cool", MATRIX, SIZES), name="mine")
    assert cli(*line, "deep.cool").code == 0


def test_levels_keep_their_bin_size(cli):
    bins = bin_table(SIZES)
    bins.loc[79, "end"] += 400
    write_cool("in.cool", MATRIX, bins=bins)
    assert cli("zoomify", "in.cool", "-r", "2000,10000,100000", "--no-balance").code == 0
    for size in (1000, 2000, 10_000, 100_000):
        assert cooler.Cooler(f"in.mcool::resolutions/{size}").binsize == size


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
def test_an_argument_with_two_readings_is_refused(cool, given, words):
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


def test_a_masked_matrix_is_refused_everywhere():
    masked = np.ma.masked_greater(MATRIX + 1, 100)
    takers = hicbalance.balance, hicbalance.balance_matrix, hicbalance.balance_tensor
    for take in (*takers, hicbalance.ICE_normalization, hicbalance.balance(MATRIX).apply):
        with pytest.raises(InputError, match="masked entries"):
            take(masked)
    with pytest.raises(InputError, match="masked entries"):
        poset.kl_divergence(masked[0], masked[0])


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


# A sound input is refused.


def test_ignore_dist_where_each_contig_is_one_bin(cli):
    write_cool("in.cool", MATRIX, [2] * 40)
    assert cli("zoomify", "in.cool", "-r", 5000, "--ignore-dist", 3000).code == 0
    cooler.coarsen_cooler("in.cool", "theirs.cool", 5, 10**6)
    assert cli("cool", "theirs.cool", "--ignore-dist", 3000).code == 0
    np.testing.assert_allclose(stored("theirs.cool")[0], stored("in.mcool::resolutions/5000")[0])


def test_a_cooler_is_taken_wherever_a_path_is(cool):
    levels = hicbalance.zoomify(cooler.Cooler(cool), resolutions=2000)
    clr = cooler.Cooler("in.mcool::resolutions/2000")
    found = levels["/resolutions/2000"].apply(clr)
    pd.testing.assert_frame_equal(found, clr.matrix(as_pixels=True)[:])


# A bound does not hold.


def test_a_long_profile_is_read_in_batches(monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CHARACTERS", 1 << 15)
    monkeypatch.setattr(bed, "_BATCH_ROWS", 1 << 12)
    rows = np.random.default_rng(0).permutation(300_000)
    Path("t.bg").write_text("".join(f"c\t{k}\t{k + 1}\t{k % 7}\n" for k in rows.tolist()))
    tracemalloc.start()
    means = bed.read_bedgraph(Path("t.bg")).averaged(Genome.even({"c": 300_000}, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(means, (np.arange(300_000) % 7).reshape(-1, 1000).mean(axis=1))
    assert peak < 24 * len(rows)  # Less than the three numbers of each row.


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("chr1\t0\t9\t1\t" + "x" * (1 << 20), "characters, the limit"),
        ("".join(f"c{k}\t0\t9\t1\n" for k in range(5000)), "memory for its names"),
        ("chrom start end cn sample\n" + "c 0 9 1 a\nc 9 20 1 b\n" * 5000, "several samples"),
    ],
    ids=["line", "names", "samples"],
)
def test_what_cannot_be_read_in_batches_is_refused_by_name(cool, cli, monkeypatch, text, words):
    monkeypatch.setattr(budget, "resident_bytes", lambda: 499 << 20)
    Path("t.bg").write_text(text)
    (error,) = cli("cool", cool, "--targets", "t.bg", "--memory", "500M").errors
    assert error.startswith("error: t.bg: ")
    assert words in error


@pytest.mark.slow
@pytest.mark.parametrize("output", [["o.hic"], ["o.mcool"], ["o.mcool", "-r", "2,3"]])
def test_the_advised_memory_does_for_every_level(output):
    lengths = {"one": 10**6, "two": 2000, "three": 1730, "tiny": 7}
    write_hic(Path("a.hic"), resolutions=(100, 50, 10, 5, 2, 1), lengths=lengths)
    line = [sys.executable, "-m", "hicbalance", "hic", "a.hic", "--method=vc", "-o", *output]

    def run(memory):
        return subprocess.run([*line, "--memory", memory], capture_output=True, text=True)

    (enough,) = re.findall(r"for 1,003,737 bins.*--memory (\d+M) would do", run("150M").stderr)
    assert run(enough).returncode == 0


# A message blames the wrong thing.


@pytest.mark.parametrize("size", ["20000", "20kb", "4DN"])
def test_a_length_is_no_level_of_variable_bins(cli, size):
    edges = np.arange(81) ** 2
    bins = pd.DataFrame({"chrom": "a", "start": edges[:-1], "end": edges[1:]})
    write_cool("in.cool", sparse.csr_array(MATRIX), bins=bins)
    (error,) = cli("zoomify", "in.cool", "-r", size).errors
    assert "the bins vary in size" in error


@pytest.mark.slow
def test_the_report_sets_two_samples_against_each_other(cli):
    gain = np.where(np.arange(300) // 30 == 4, 2, 1)
    write_cool("a.cool", random_map(300, depth=300) * np.outer(gain, gain))
    write_cool("b.cool", random_map(300, depth=300))
    assert cli("cool", "a.cool", "b.cool", "--shared-mask", "--report", "page.html").code == 0
    row = r">a against b<td[^>]*>chr1:120,000-150,000<td>30<td>0\.5"
    assert re.search(row, Path("page.html").read_text())
