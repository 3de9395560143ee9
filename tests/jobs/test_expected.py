"""Sums along the diagonals: the table for cooltools, and a library's figures."""

import io
import json

import cooler
import numpy as np
import pandas as pd
import pytest
from maps import random_map, write_cool

import hicbalance

SIZES = [60, 40, 1]
VIEW = pd.DataFrame(
    [["chr1", 0, 25_500, "p"], ["chr1", 25_500, 60_000, "q"], ["chr2", 5000, 31_000, "part"]],
    columns=["chrom", "start", "end", "name"],
)
pytestmark = pytest.mark.filterwarnings("ignore")  # cooltools trips its libraries' deprecations.


@pytest.fixture
def path(tmp_path):
    dense = random_map(101, 1, 60)
    dense[[7, 70]] = dense[:, [7, 70]] = 0
    path = write_cool(tmp_path / "a.cool", dense, SIZES)
    hicbalance.balance_file(path)
    return str(path)


@pytest.mark.slow
@pytest.mark.parametrize("view", [None, VIEW])
def test_the_table_is_that_of_cooltools(path, cli, tmp_path, view):
    import cooltools

    flags = [] if view is None else ["--view", tmp_path / "view.bed"]
    VIEW.to_csv(tmp_path / "view.bed", sep="\t", header=False, index=False)
    text = cli("export", path, "--format", "expected", *flags).out
    ours = pd.read_table(io.StringIO(text))
    clr = cooler.Cooler(path)
    theirs = cooltools.expected_cis(clr, view, smooth=False, aggregate_smoothed=False)
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, check_dtype=False, rtol=1e-9)
    hicbalance.export(hicbalance.balance(path), tmp_path / "e.tsv", format="expected", view=view)
    assert (tmp_path / "e.tsv").read_text() == text
    track = clr.bins()[["chrom", "start", "end"]][:].assign(value=np.sin(np.arange(101)))
    saddles = (
        cooltools.saddle(clr, table, track, "cis", 3, (-1, 1), view_df=view)[0]
        for table in (ours, theirs)
    )
    np.testing.assert_allclose(*saddles)
    if pd.__version__ < "3":  # Under later ones, cooltools 0.7 fails here on its own table too.
        sites = pd.DataFrame({"chrom": ["chr1"], "start": [12_000], "end": [13_000]})
        stacks = (cooltools.pileup(clr, sites, view, table, flank=3000) for table in (ours, theirs))
        np.testing.assert_allclose(*stacks)


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("flags", [[], ["--cis-only"], ["--chroms", "chr2"]])
def test_the_librarys_figures_count_every_contact(tmp_path, cli, square, flags):
    dense = random_map(101, 2, 60)
    upper = np.triu(dense)
    path = write_cool(tmp_path / "a.cool", dense, SIZES, square=square)
    owners = np.repeat(range(3), SIZES)
    cis = upper * (owners[:, None] == owners)
    total = upper.sum()
    for _ in ("stored", "up to date"):
        cli("cool", path, *flags, "--json", tmp_path / "a.json")
        library = json.loads((tmp_path / "a.json").read_text())["matrices"][0]["library"]
        assert library["contacts"] == total
        assert library["cis_share"] == pytest.approx(cis.sum() / total)
        assert library["share_beyond_20kb"] == pytest.approx(np.triu(cis, 20).sum() / total)
        assert library["distances"][:2] == [1000, 2000]
        assert library["frequencies"][0] == pytest.approx(np.trace(cis, 1) / (59 + 39) / total)


def test_the_closing_line_applies_the_rule_of_1000_contacts(tmp_path, cli):
    write_cool(tmp_path / "a.cool", random_map(400, 3, 2))
    ran = cli("zoomify", tmp_path / "a.cool", "-r", "1000N")
    deep = []
    for group in cooler.fileops.list_coolers(str(tmp_path / "a.mcool")):
        clr = cooler.Cooler(f"{tmp_path}/a.mcool::{group}")
        sums = clr.matrix(balance=False)[:].sum(axis=0)
        if np.mean(sums[sums > 0] >= 1000) >= 0.8:
            deep.append(clr.binsize)
    expected = f"{min(deep):,} bp is the finest resolution" if deep else "there is no resolution"
    assert expected in ran.err.splitlines()[-1]


def test_the_rule_counts_only_bins_and_resolutions_that_are_balanced(tmp_path, cli):
    dense = random_map(200, 1, 2)
    dense[:40, :40] = 100
    path = write_cool(tmp_path / "a.cool", dense)
    assert "1,000 bp is the finest" in cli("cool", path, "--include", "chr1:0-40000").err
    write_cool(path, random_map(200, 1, 5))
    assert "no resolution" in cli("zoomify", path, "-r", 100_000).err


@pytest.mark.slow
@pytest.mark.parametrize("names", [("", ""), ("\tchr1", "\tchr2")])
def test_a_views_regions_have_the_names_that_cooltools_gives_them(path, cli, tmp_path, names):
    from cooltools.lib.io import read_viewframe_from_file

    view = tmp_path / "view.bed"
    view.write_text("chr1\t0\t60000{}\nchr2\t0\t40000{}\n".format(*names))
    ours = pd.read_table(io.StringIO(cli("export", path, "--format=expected", "--view", view).out))
    assert [*ours["region1"].unique()] == [*read_viewframe_from_file(str(view))["name"]]
