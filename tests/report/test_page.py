"""`hicbalance report`, read as text."""

import base64
import io
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest
from pages import Page
from PIL import Image

import hicbalance
from hicbalance._report import page
from hicbalance._report.text import shorten_apart

pytestmark = pytest.mark.filterwarnings("ignore:.*mostly noise")  # The maps here are shallow.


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
    (row,) = shown.matrices
    assert row["Result"] == "balanced"
    assert row["Resolution"] == "50 kb"
    assert row["Weights by"] == writer
    assert f"{len(kept):,} bins · {balanced.info['nnz']:,} pixels" in shown.text
    assert row["Bins kept"] == f"{kept.sum()} ({kept.mean():.0%})"
    assert all(row.values())
    raw = balanced.matrix(balance=False)[:]
    sums = (np.triu(raw, 2) + np.tril(raw, -2)).sum(axis=0)
    assert row["Contacts per bin"] == f"{np.median(sums[sums > 0]):,.0f}"
    assert shown.libraries["sample"]["Contacts"] == f"{np.triu(raw).sum():,}"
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
    assert shown.results == {
        "broken": "unreadable",
        "early": "not converged",
        "empty": "no bin kept",
        "half": "half written",
        "masked": "most bins masked",
        "missing": "no weights",
        "stale": "weights do not fit",
    }
    assert shown.verdict == ("bad", "1 of 7 matrices is balanced; 1 needs a look.")
    assert "bin2_id 999" in shown.matrices[0]["Cause"]
    assert shown.drawn == ["early", "empty", "masked", "missing", "stale"]
    (row,) = report(f"{path}::/half").matrices
    assert row["Result"] == "half written"
    assert row["Cause"] == "it has no indexes"


@pytest.mark.slow
def test_extreme_weights_and_malformed_attributes_are_drawn(make_cool, report):
    uri = make_cool({"chromosome": 30})
    with h5py.File(uri, "r+") as file:
        file["chroms/name"][0] = "染色体".encode()  # The font has no such letters.
        file["bins/weight"] = [np.inf, -1, 0, *np.geomspace(1e-300, 1e300, 27)]
        file["bins/weight"].attrs.update(min_nnz="many", mad_max=-1, min_count=[1, 2])
    shown = report(uri)
    assert shown.results["map"] == "weights do not fit"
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
    assert len(shown.matrices) <= 10
    assert shown.results["27"] == "weights do not fit"
    assert shown.drawn == ["0", "27"]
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
def test_a_very_shallow_matrix_is_called_so_and_is_not_amber(make_cool, report, balance):
    path = make_cool({"a": 300}, contacts=7)
    if balance:
        balance(path)
    else:
        cooler.balance_cooler(cooler.Cooler(path), store=True, min_nnz=0, max_iters=2000)
    shown = report(path)
    assert shown.verdict[0] == "good"
    assert shown.results["map"] == "balanced, shallow"


@pytest.mark.slow
def test_a_resolution_that_is_too_fine_to_keep_its_bins_is_not_amber(
    make_cool, report, monkeypatch
):
    monkeypatch.setattr(page, "MOST_DRAWN", 0)
    path = make_cool({"a": 600}, contacts=4)
    output = Path(path).with_suffix(".mcool")
    with pytest.warns(hicbalance.HicBalanceWarning):
        hicbalance.convert(path, output, resolutions=[1000, 3000, 20_000], min_nnz=25)
    shown = report(output)
    results = [row["Result"] for row in shown.matrices]
    assert results == ["too fine: no bin kept", "too fine: most bins masked", "balanced"]
    assert shown.verdict[0] == "good"
    assert report(output, "-r", 3000).verdict[0] == "doubt"
