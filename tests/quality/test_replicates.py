"""What the page, the JSON and MultiQC say of a group: its SCC, its conditions and its depths."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import cooler
import numpy as np
import pytest
from maps import random_map, write_cool
from pages import Page

import hicbalance
from hicbalance._balance.scc import Scale, Scores
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._jobs.quality import experiment
from hicbalance._jobs.quality.departures import find_swaps
from hicbalance._jobs.quality.replicates import Agreement
from hicbalance._report import findings

SIZES = [200, 150]
TRUTHS = {name: random_map(350, seed, 3000) for seed, name in enumerate(["wt", "ko"])}
pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


def write_sample(name, truth, seed, share=0.01, trans=1.0):
    owners = np.repeat([0, 1], SIZES)
    chances = share * np.where(owners[:, None] == owners, 1, trans)
    upper = np.random.default_rng(seed).binomial(np.triu(TRUTHS[truth]), chances)
    return write_cool(f"{name}.cool", upper + np.triu(upper, 1).T, SIZES)


def labelled(names):
    return [word for name in names for word in ("--condition", name, name[:2])]


def swapped(summary):
    return [
        sample["name"]
        for sample in summary["samples"]
        if any(concern["kind"] == "swapped" for concern in sample["concerns"])
    ]


@pytest.mark.parametrize(
    ("truths", "named"),
    [
        ("wt ko wt ko", []),
        ("wt wt wt wt", []),
        ("wt ko wt wt", ["ko2"]),
        ("wt ko ko wt", ["wt1", "ko1", "wt2", "ko2"]),
    ],
)
def test_a_swapped_sample_is_named_in_two_conditions_of_two(report, truths, named):
    names = ["wt1", "ko1", "wt2", "ko2"]
    shares = [0.01, 0.02, 0.004, 0.01]
    cases = zip(names, truths.split(), range(4), shares, strict=True)
    files = [write_sample(*case) for case in cases]
    ran, page, summary = report("report", *files, *labelled(names))
    assert swapped(summary) == named
    assert re.findall(r"warning: (\w+)\.cool: may be swapped", ran.err) == named
    assert list(page.libraries) == ["wt1", "wt2", "ko1", "ko2"]
    verdicts = {name: row["Verdict"] for name, row in page.libraries.items()}
    assert {name for name in names if verdicts[name] == "may be swapped"} == set(named)
    assert page.summary[0] == ("doubt" if named else "plain")


@pytest.mark.parametrize(("order", "named"), [([1, 1, 4, 4], []), ([1, 1, 4, 1], ["ko2"])])
def test_real_samples_that_differ_a_little_are_told_apart(corpus, report, order, named):
    # Each library is split in three, as if it had been sequenced three times.
    parts = {}
    for k in (1, 4):
        clr = cooler.Cooler(str(corpus / f"human_hct116_rep{k}_chr22_100kb.cool"))
        whole = np.triu(clr.matrix(balance=False)[:])
        thirds = np.random.default_rng(k).multinomial(whole, [1 / 3] * 3)
        parts[k] = list(thirds.transpose(2, 0, 1))
    names = ["wt1", "wt2", "ko1", "ko2"]
    bins = clr.bins()[["chrom", "start", "end"]][:]
    files = [
        write_cool(f"{name}.cool", parts[k].pop(), bins=bins)
        for name, k in zip(names, order, strict=True)
    ]
    assert swapped(report("report", *files, *labelled(names))[2]) == named


@pytest.mark.parametrize(
    ("gap", "ceiling", "rival", "is_named"),
    [
        (0.008, 1.0, "good", True),
        (0.004, 1.0, "good", False),
        (0.008, 0.7, "good", False),
        (0.008, 1.0, "poor", False),
        (0.9, 0.09, "good", False),
    ],
)
def test_a_swap_needs_a_clear_gap_to_a_sound_library(gap, ceiling, rival, is_named):
    group = [
        SimpleNamespace(name=name, condition=name[0], grade=SimpleNamespace(word=word))
        for name, word in {"a1": "good", "a2": "good", "b1": rival}.items()
    ]
    scores = Scores(ceiling * np.array([[1 - gap, 1, 1 - gap]]), np.full((1, 3), ceiling))
    agreement = Agreement(3, Scale(100_000, 3, 5_000_000), ("c",), np.array([3 * 10**9]), scores)
    assert [bool(found) for found in find_swaps(group, agreement)] == [is_named, False, False]


def test_the_scc_is_the_same_on_the_page_in_the_json_and_in_multiqc(cli, report):
    names = ["wt1", "ko1", "wt2"]
    files = [write_sample(name, name[:2], seed) for seed, name in enumerate(names)]
    write_cool("other.cool", random_map(40))
    ran, page, summary = report("cool", *files, "other.cool", *labelled(names))
    frame = hicbalance.scc(files).set_index(["sample1", "sample2", "chrom"])
    (group,) = summary["replicates"]
    assert group["samples"] == names
    assert group["resolution"] == 1000
    assert group["smoothing"] == 2
    assert "at 1,000 bp with h = 2" in ran.err
    assert "at 1 kb with smoothing h = 2" in page.text
    assert "Only samples with the same chromosomes are compared" in page.text
    for pair in group["pairs"]:
        rows = frame.loc[pair["sample1"]].loc[pair["sample2"]]
        assert {"genome": pair["scc"], **pair["chromosomes"]} == dict(rows["scc"])
        assert f"{pair['scc']:.3f}" in page.text
        assert f"{pair['ceiling']:.3f}" in page.text
    clustered = re.findall(r'<th class="label"><i.*?</i>(\w+) ', page.source)
    assert clustered[1] != "ko1"

    assert cli("multiqc", "run.json", "-o", "content").code == 0
    stats, pairs = (
        json.loads(Path(f"content/hicbalance_{name}_mqc.json").read_text())["data"]
        for name in ("samples", "replicates")
    )
    replicates = frame["scc"]["wt1", "wt2", "genome"]
    assert stats["run wt1"]["scc"] == replicates
    assert pairs["run wt1 and run wt2"]["scc"] == replicates
    assert "scc" not in stats["run other"]


def test_of_very_many_samples_some_are_scored(report, monkeypatch):
    monkeypatch.setattr(experiment, "MAX_SCORED_SAMPLES", 3)
    files = [write_sample(f"s{k}", "wt", k, 0.01 + 0.001 * k) for k in range(5)]
    _, page, summary = report("report", *files)
    assert summary["replicates"][0]["samples"] == ["s0", "s2", "s4"]
    assert "3 of the 5 samples are scored" in page.text


def test_conditions_go_by_name_or_path_in_any_letter_case(cli, report):
    files = [write_sample(name, "wt", seed) for seed, name in enumerate("ab")]
    _, page, _ = report(
        "report", *files, "--condition", "a", "<WT>", "--condition", "b.cool", "<wt>"
    )
    assert [row["Condition"] for row in page.libraries.values()] == ["<WT>", "<WT>"]
    assert "<WT>" not in page.source
    hicbalance.report(files, "python.html", conditions={"a": 1, Path("b.cool"): 2})
    assert [row["Condition"] for row in Page(Path("python.html")).libraries.values()] == ["1", "2"]

    refused = cli("report", *files, "--condition", "c", "wt", "-o", "new.html")
    assert refused.code
    assert "'c', which is no sample here" in refused.err
    assert not Path("new.html").exists()
    assert "Give one" in cli("cool", *files, "--condition", "a", "wt").err
    unbalanced = "-o", "new.cool", "--no-balance", "--json", "new.json", "--condition", "new", "wt"
    assert "--no-balance judges no" in cli("convert", files[0], *unbalanced).err
    assert "no condition is used" in report("cool", *files, "--condition", "c", "wt")[0].err


def test_match_shows_its_depths_and_every_warning(report):
    files = [write_sample("deep", "wt", 0, 0.03), write_sample("noisy", "wt", 1, trans=4)]
    ran, page, summary = report("match", *files, "-o", "out")
    shown = {row["Sample"]: row for row in page.table('id="depths"')}
    for row in summary["depths"]:
        depths = [shown[row["sample"]][title] for title in ("Depth before", "Depth after")]
        assert depths == [f"{row['depth_before']:,}", f"{row['depth_after']:,}"]
    warnings = re.findall(r"warning: (?:\S+cool\S*: )?(.*)", ran.err)
    assert len(warnings) >= 3
    assert [warning for warning in warnings if warning not in page.text] == []

    (drop,) = re.findall(r"will be about (\d+)% lower.*use --cis-only", ran.err)
    owners = np.repeat([0, 1], SIZES)
    used = np.triu(owners[:, None] == owners, 2)
    uris = [f"out/{name}.mcool::/resolutions/1000" for name in ("noisy", "deep")]
    cis = [np.nansum(cooler.Cooler(uri).matrix()[:][used]) for uri in uris]
    assert int(drop) == pytest.approx(100 * (1 - cis[0] / cis[1]), abs=6)


@pytest.mark.parametrize(
    ("trans", "flags"), [(1.15, []), (4, ["--cis-only"]), (4, ["--scale", "counts"])]
)
def test_match_is_silent_where_cis_values_will_agree(cli, tmp_path, monkeypatch, trans, flags):
    monkeypatch.chdir(tmp_path)
    files = [write_sample("a", "wt", 0), write_sample("b", "wt", 1, trans=trans)]
    ran = cli("match", *files, "-o", "out", *flags)
    assert ran.code == 0
    assert "in trans" not in ran.err


def test_the_warnings_of_a_check_are_on_the_page(report, monkeypatch):
    path = write_sample("a", "wt", 0)
    verdict = Verdict("missing", "no column", warnings=("its <pileups> are biased.",))
    monkeypatch.setattr(findings, "check_file", lambda address, *_: [(address, verdict)])
    assert "a: its <pileups> are biased." in report("report", path)[1].text
