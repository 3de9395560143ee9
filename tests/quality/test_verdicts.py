"""Which libraries are named, and where: planted failures, and real maps that are sound."""

import json
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance._balance.distances import Library
from hicbalance._balance.limits import Screen, grade
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, open_matrix
from hicbalance._jobs.quality.specimens import name_specimens
from hicbalance._threads import ONE_THREAD

MAMMAL = [100_000_000] * 20
YEAST = [800_000] * 16
pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


def contacts(lengths, trans, seed=0, size=20_000, near=0.3):
    """Draw contacts: the share `trans` in trans, and of the rest the share `near` at distance 0."""
    rng = np.random.default_rng(seed)
    lengths = np.array(lengths)
    one = rng.choice(len(lengths), size, p=lengths / lengths.sum())
    is_trans = rng.random(size) < trans
    other = np.where(
        is_trans, (one + rng.integers(1, max(2, len(lengths)), size)) % len(lengths), one
    )
    start = (rng.random(size) * 0.6 * lengths[one]).astype(int)
    span = (40_000 * (0.4 * lengths[one] / 40_000) ** rng.random(size)).astype(int)
    span[rng.random(size) < near] = 0
    end = np.where(is_trans, (rng.random(size) * lengths[other]).astype(int), start + span)
    return pd.DataFrame({"one": one, "start": start + 1, "other": other, "end": end + 1})


def write_pairs(path, lengths, rows, duplicates=0):
    lines = ["## pairs format v1.0", *(f"#chromsize: c{k} {n}" for k, n in enumerate(lengths))]
    lines.append("#columns: readID chrom1 pos1 chrom2 pos2 pair_type")
    lines += [f".\tc{a}\t{i}\tc{b}\t{j}\tUU" for a, i, b, j in rows.to_numpy().tolist()]
    lines += [".\tc0\t1\tc0\t9\tDD"] * duplicates
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def make(path, lengths, rows, binsize=20_000, duplicates=0):
    pairs = write_pairs(Path(path).with_suffix(".pairs"), lengths, rows, duplicates)
    hicbalance.convert(pairs, path, resolutions=binsize, balance=False)
    return path


def grade_of(path):
    entries = [entry for entry in find_matrices(Address(path)) if not entry.flaw]
    grades = []
    for entry in entries:
        with open_matrix(Address(path, entry.group)) as matrix:
            grades.append(grade(Library.measure(matrix.pixels(), matrix.genome(), ONE_THREAD)))
    return grades


@pytest.mark.parametrize(
    ("lengths", "how", "binsize", "word"),
    [
        (MAMMAL, {"trans": 0.3}, 20_000, "good"),
        (MAMMAL, {"trans": 0.65}, 20_000, "usable"),
        (MAMMAL, {"trans": 0.85}, 20_000, "poor"),
        (MAMMAL, {"trans": 0.1, "near": 0.87}, 20_000, "poor"),
        (MAMMAL, {"trans": 0.85}, 1_000_000, "poor"),
        (MAMMAL, {"trans": 0.3}, 1_000_000, "usable"),
        (MAMMAL, {"trans": 0.75}, 1_000_000, None),
        (MAMMAL, {"trans": 0.85, "size": 900}, 1_000_000, None),
        (MAMMAL, {"trans": 0, "near": 0.95}, 20_000, None),
        (MAMMAL, {"trans": 1}, 1_000_000, None),
        (YEAST, {"trans": 0.85}, 20_000, None),
        ([25_000_000] * 6, {"trans": 0.85}, 1_000_000, None),
        ([700_000_000] * 21, {"trans": 0.85}, 1_000_000, None),
        ([2_000_000] * 500 + MAMMAL[:12], {"trans": 0.85}, 1_000_000, None),
    ],
)
def test_the_limits_grade_only_the_maps_that_they_apply_to(tmp_path, lengths, how, binsize, word):
    path = make(tmp_path / "a.cool", lengths, contacts(lengths, **how), binsize)
    assert grade_of(path)[0].word == word


def test_one_chromosome_with_its_trans_contacts_gets_no_verdict(tmp_path):
    rows = contacts(MAMMAL, 0.75, size=40_000)
    path = make(tmp_path / "a.cool", MAMMAL, rows.query("one == 0 or other == 0"), 1_000_000)
    assert grade_of(path)[0].word is None


@pytest.mark.slow
def test_no_real_map_is_poor(corpus):
    paths = [*corpus.glob("*cool"), *corpus.glob("*.hic")]
    words = {path.name: {each.word for each in grade_of(path)} for path in paths}
    assert not [name for name, found in words.items() if "poor" in found]
    assert words["mouse_scc1ctrl_10kb.cool"] == {"good"}


@pytest.mark.slow
@pytest.mark.parametrize("output", ["failed.mcool", "failed.hic"])
def test_a_poor_library_is_named_everywhere(cli, report, output):
    rows = contacts(MAMMAL, 0.85, size=30_000)
    write_pairs("failed.pairs", MAMMAL, rows, duplicates=20_000)
    far = np.mean((rows["one"] == rows["other"]) & (rows["start"] != rows["end"]))
    sentence = (
        f"poor library: {far:.1%} of its contacts are in cis beyond 20 kb, and the least for a "
        "mammal is 15% (Rao et al. 2014"
    )
    plain = cli("convert", "failed.pairs", "-r", "20kb,20mb", "-o", output, "-q")
    assert plain.code == 0
    assert plain.err.count("poor library") == 1
    assert f"warning: {output}: {sentence}" in plain.err

    ran, page, summary = report("report", output)
    assert sentence in ran.err
    assert page.summary == ("bad", "Repeat failed: its library is poor.")
    assert sentence in page.text
    row = page.libraries["failed"]
    assert row["Verdict"] == "poor"
    assert row["Rows read"] == "50,000"
    assert row["Duplicates"] == "40%"
    assert row["Contacts"] == "30,000"
    assert row["Cis beyond 20 kb"] == f"{far:.1%}"
    (sample,) = summary["samples"]
    concern = sample["concerns"][0]
    assert sample["verdict"] == "poor"
    assert concern["limit"] == 0.15
    assert concern["value"] == pytest.approx(far)

    assert cli("multiqc", "run.json", "-o", "content").code == 0
    stats, verdicts = (
        json.loads(Path(f"content/hicbalance_{name}_mqc.json").read_text())["data"]["failed"]
        for name in ("samples", "libraries")
    )
    assert stats["verdict"] == "poor"
    assert stats["duplicates"] == 40
    assert "15% (Rao et al. 2014" in verdicts["why"]


def test_python_warns_of_a_poor_library(tmp_path):
    path = make(tmp_path / "a.cool", MAMMAL, contacts(MAMMAL, 0.85), 20_000_000)
    with pytest.warns(hicbalance.HicBalanceWarning, match="poor library: 8.* are in trans"):
        hicbalance.balance_file(path)


@pytest.mark.slow
def test_a_good_library_is_green_however_shallow_its_fine_resolutions(report):
    write_pairs("a.pairs", MAMMAL, contacts(MAMMAL, 0.3, size=100_000))
    _, page, _ = report("convert", "a.pairs", "-r", "20kb,2mb,20mb", "-o", "a.mcool")
    assert page.summary == ("good", "The library is good.")
    assert page.verdict[0] == "good"
    assert 'class="doubt"' not in page.source
    row = page.libraries["a"]
    assert row["Finest usable resolution"] == "coarser than 20 Mb"
    assert not {"Condition", "Duplicates"} & row.keys()


def test_the_slope_and_the_usable_resolution_need_no_weights(report):
    distance = np.abs(np.subtract.outer(np.arange(400), np.arange(400)))
    write_cool("a.cool", np.random.default_rng(0).poisson(125 / np.maximum(distance, 1) ** 1.3))
    hicbalance.convert("a.cool", "a.mcool", resolutions=[1000, 2000, 4000], balance=False)
    (sample,) = report("report", "a.mcool")[2]["samples"]
    assert sample["library"]["slope"] == pytest.approx(-1.3, abs=0.05)
    sums = {
        size: cooler.Cooler(f"a.mcool::/resolutions/{size}").matrix(balance=False)[:].sum(axis=0)
        for size in (1000, 2000)
    }
    assert np.mean(sums[1000] >= 1000) < 0.8
    assert np.mean(sums[2000] >= 1000) > 0.8
    assert sample["usable_resolution"] == 2000


@pytest.mark.parametrize(
    ("odd", "duplicates", "figures"),
    [
        ({"trans": 0.38, "size": 9000}, 2500, []),
        ({"trans": 0.55}, 2000, ["cis_share"]),
        ({"near": 0.7}, 2000, ["cis_beyond_20kb"]),
        ({"size": 3000}, 300, ["contacts"]),
        ({}, 15_000, ["duplicate_share"]),
        ({"trans": 0}, 0, []),
    ],
)
def test_a_sample_that_departs_from_its_group_is_named(cli, tmp_path, odd, duplicates, figures):
    paths = [
        make(tmp_path / f"{k}.cool", YEAST, contacts(YEAST, 0.3, k), duplicates=2000)
        for k in (1, 2)
    ]
    rows = contacts(YEAST, **{"trans": 0.3} | odd)
    paths.append(make(tmp_path / "odd.cool", YEAST, rows, duplicates=duplicates))
    ran = cli("cool", *paths, "--json", tmp_path / "run.json")
    samples = json.loads((tmp_path / "run.json").read_text())["samples"]
    assert [[c["figure"] for c in each["concerns"]] for each in samples] == [[], [], figures]
    assert {each["verdict"] for each in samples} == {None}
    assert ("odd.cool: departs from its group" in ran.err) == bool(figures)


def test_a_flat_slope_departs_and_a_wide_spread_of_depths_does_not(cli, tmp_path):
    distance = np.maximum(np.abs(np.subtract.outer(np.arange(100), np.arange(100))), 1)
    cases = [(1, 20), (1, 60), (1, 200), (1, 600), (1, 2000), (0.5, 100)]
    for k, (power, depth) in enumerate(cases):
        upper = np.triu(np.random.default_rng(k).poisson(depth / distance**power))
        write_cool(f"{tmp_path}/cells.h5::/cells/{k}", upper + np.triu(upper, 1).T)
    cli("cool", tmp_path / "cells.h5", "--json", tmp_path / "run.json")
    samples = json.loads((tmp_path / "run.json").read_text())["samples"]
    named = {each["name"]: [c["figure"] for c in each["concerns"]] for each in samples}
    assert {name: found for name, found in named.items() if found} == {"5": ["slope"]}


@pytest.mark.parametrize(
    "metadata", ["[1]", "{", '{"inputs": ["a.bam"], "depths": 3}', '{"inputs": [{"rows": "x"}]}', 7]
)
def test_another_tools_metadata_is_passed_over(cli, tmp_path, metadata):
    path = write_cool(tmp_path / "a.cool", random_map(30))
    with h5py.File(path, "r+") as file:
        file.attrs["metadata"] = metadata
    assert cli("cool", path, "--json", tmp_path / "run.json").code == 0
    assert json.loads((tmp_path / "run.json").read_text())["samples"][0]["rows"] is None


@pytest.mark.parametrize(
    ("uris", "names"),
    [
        (["x/wt.mcool::/resolutions/10", "x/wt.mcool::/resolutions/20", "k.o.hic"], ["wt", "k.o"]),
        (["old.mcool::/3", "old.mcool::/4"], ["old"]),
        (["a.scool::/cells/1", "a.scool::/cells/2"], ["1", "2"]),
        (["a.scool::/cells/1", "b.scool::/cells/1"], ["a 1", "b 1"]),
        (["a.mcool", "a.hic"], ["a.mcool", "a.hic"]),
        (["p/wt/inter.hic", "p/ko/inter.hic"], ["wt/inter", "ko/inter"]),
    ],
)
def test_samples_get_the_shortest_names_that_tell_them_apart(uris, names):
    assert list(name_specimens(map(Address.parse, uris)).values()) == names


def test_a_library_is_screened_at_its_finest_resolution_alone(tmp_path, monkeypatch):
    path = make(tmp_path / "a.cool", MAMMAL, contacts(MAMMAL, 0.85), 20_000_000)
    screened = []
    screen_of = Screen.of

    def noting(genome, square):
        screened.append(genome.binsize)
        return screen_of(genome, square)

    monkeypatch.setattr(Screen, "of", noting)
    with pytest.warns(hicbalance.HicBalanceWarning, match="poor library"):
        hicbalance.convert(path, tmp_path / "a.mcool", resolutions=["20Mb", "40Mb"])
    assert screened == [20_000_000]
