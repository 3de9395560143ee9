"""`hicbalance report`, read as text."""

import base64
import html
import io
import re
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest
from PIL import Image

import hicbalance
from hicbalance._report import page
from hicbalance._report.axes import shorten_apart

pytestmark = pytest.mark.filterwarnings("ignore:.*mostly noise")  # The maps here are shallow.


class Page:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.verdict = re.search(
            r'id="verdict" class="(\w+)">\s*<h2>(.*?)</h2>', self.source
        ).groups()
        body = re.search(r"<tbody>(.*)</tbody>", self.source, re.DOTALL)[1]
        rows = [
            [
                html.unescape(re.sub("<.*?>", "", cell)).strip()
                for cell in re.split("<td.*?>", row)[1:]
            ]
            for row in body.split("<tr>")[1:]
        ]
        self.rows = {row[0]: row[1:] for row in rows}
        self.drawn = re.findall(r"<section.*?<h2>(.*?)</h2>", self.source, re.DOTALL)
        self.images = re.findall(r'src="data:image/webp;base64,(.*?)"', self.source)


@pytest.fixture
def report(cli, tmp_path):
    def run(*arguments):
        ran = cli("report", *arguments, "-o", tmp_path / "report.html", "--debug")
        assert ran.code == 0, ran.err
        return Page(tmp_path / "report.html")

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "writer"), [("weight", "hicbalance (exact)"), ("ice", "another tool")]
)
def test_the_table_agrees_with_cooler(balanced, report, name, writer):
    before = Path(balanced.filename).read_bytes()
    shown = report(balanced.filename, "-r", 50000, "--name", name)
    assert shown.verdict == ("good", "The matrix is balanced.")
    kept = balanced.bins()[name][:].notna()
    result, size, pixels, bins, share, _, _, by, depth, _ = shown.rows["/resolutions/50000"]
    assert (result, size, by) == ("balanced", "50 kb", writer)
    assert (pixels, bins) == (f"{balanced.info['nnz']:,}", f"{len(kept):,}")
    assert share == f"{kept.sum()} ({kept.mean():.0%})"
    sums = (np.triu(raw := balanced.matrix(balance=False)[:], 2) + np.tril(raw, -2)).sum(axis=0)
    assert depth == f"{np.median(sums[sums > 0]):,.0f}"
    assert f"<td>{np.triu(raw).sum():,}<td>" in shown.source
    _, picture = shown.images
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(picture)))).std() > 20
    assert Path(balanced.filename).read_bytes() == before


@pytest.mark.slow
def test_every_bad_state_is_shown_and_none_stops_the_page(make_cool, report, tmp_path):
    for group in ("stale", "half", "broken", "masked", "early"):
        make_cool({"a": 30, "b": 1}, f"all.h5::/{group}", mode="a")
    make_cool({"a": 1}, "all.h5::/empty", contacts=0, mode="a")
    path = tmp_path / "all.h5"
    hicbalance.balance_file(f"{path}::/stale")
    with pytest.warns(hicbalance.HicBalanceWarning):
        hicbalance.balance_file(f"{path}::/empty", convergence_policy="store_nan")
    with pytest.warns(hicbalance.HicBalanceWarning):
        hicbalance.balance_file(f"{path}::/early", convergence_policy="store_final", max_iters=1)
    with pytest.warns(hicbalance.HicBalanceWarning):
        hicbalance.balance_file(f"{path}::/masked", min_percentile=70, min_nnz=0)
    make_cool({"a": 30}, "all.h5::/missing", mode="a")
    with h5py.File(path, "r+") as file:
        file["stale/pixels/count"][5] += 100
        file["broken/pixels/bin2_id"][5] = 999
        del file["half/indexes"]
    shown = report(path)
    assert {name: row[0] for name, row in shown.rows.items()} == {
        "/broken": "unreadable",
        "/early": "not converged",
        "/empty": "no bin kept",
        "/half": "half written",
        "/masked": "most bins masked",
        "/missing": "no weights",
        "/stale": "weights do not fit",
    }
    assert shown.verdict == ("bad", "1 of 7 matrices is balanced; 1 of them needs a look.")
    assert "bin2_id 999" in shown.rows["/broken"][1]
    assert shown.drawn == ["/early", "/empty", "/masked", "/missing", "/stale"]
    assert report(f"{path}::/half").rows == {"/half": ["half written", "it has no indexes"]}


@pytest.mark.slow
def test_wild_weights_and_attributes_are_drawn(make_cool, report):
    uri = make_cool({"chromosome": 30})
    with h5py.File(uri, "r+") as file:
        file["chroms/name"][0] = "染色体".encode()  # The font has no such letters.
        file["bins/weight"] = [np.inf, -1, 0, *np.geomspace(1e-300, 1e300, 27)]
        file["bins/weight"].attrs.update(min_nnz="many", mad_max=-1, min_count=[1, 2])
    shown = report(uri)
    assert shown.rows[uri][0] == "weights do not fit"
    assert len(shown.images) == 2


@pytest.mark.slow
def test_of_many_cells_the_odd_one_is_listed_and_drawn(make_cool, report, monkeypatch):
    monkeypatch.setattr(page, "MOST_DRAWN", 2)
    monkeypatch.setattr(page, "MOST_ROWS", 10)
    monkeypatch.setattr(page, "PICTURE_BYTES", 300_000)
    path = make_cool({"a": 30}, "cells.h5::/cells/0", contacts=400).partition("::")[0]
    hicbalance.balance_file(path)
    with h5py.File(path, "r+") as file:
        for k in range(1, 40):
            file.copy("cells/0", f"cells/{k}")
        file["cells/27/bins/weight"][3] *= 2
    shown = report(path)
    assert shown.verdict == ("bad", "39 of 40 matrices are balanced.")
    assert len(shown.rows) <= 10
    assert shown.rows["/cells/27"][0] == "weights do not fit"
    assert shown.drawn == ["/cells/0", "/cells/27"]
    assert "Plots follow for 2 of the 40" in shown.source
    assert len(shown.images) == 4
    assert sum(map(len, shown.images)) <= 300_000


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("sample.mcool", "sample.mcool", "is also an input"),
        ("sample.mcool", "map.cool", "is an HDF5 file"),
        ("sample.mcool", "nowhere/page.html", "does not exist"),
        ("absent.cool", "old.html", "no such file"),
        ("sample.mcool::/nothing", "old.html", "no matrix at /nothing"),
        ("old.html", "page.html", "not an HDF5 file"),
    ],
)
def test_a_refusal_changes_no_file(cli, sample, make_cool, tmp_path, source, target, message):
    make_cool({"a": 3})
    (tmp_path / "old.html").write_text("an earlier report")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ran = cli("report", f"{tmp_path}/{source}", "-o", tmp_path / target)
    assert ran.code == 1
    (line,) = ran.err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ([f"human_hct116_rep{k}_chr22_100kb.cool" for k in (1, 12)], ["rep1", "rep12"]),
        (["wt.cool", "ko.cool"], ["wt.cool", "ko.cool"]),
        (["a_sample_of_the_liver_cells", "a_sample_of_the_liver_cells_2"], ["cells", "cells_2"]),
    ],
)
def test_long_names_in_a_group_stay_apart(names, labels):
    assert shorten_apart(names) == labels


@pytest.mark.slow
@pytest.mark.parametrize("balance", [hicbalance.balance_file, None])
def test_a_very_shallow_matrix_is_not_green(make_cool, report, balance):
    path = make_cool({"a": 300}, contacts=7)
    if balance:
        balance(path)
    else:
        cooler.balance_cooler(cooler.Cooler(path), store=True, min_nnz=0, max_iters=2000)
    shown = report(path)
    assert (shown.verdict[0], shown.rows[path][0]) == ("doubt", "very shallow")
