"""The main commands and functions, once each. `.ci/run` repeats it at the oldest libraries.

It needs only pytest and the package: no fixture from conftest.py.
"""

import json
import runpy
import shutil
from pathlib import Path

import cooler
import numpy as np
import pytest
from scipy import sparse

import hicbalance
from hicbalance._cli.main import run
from hicbalance._contacts.tiling import _to_slots

pytestmark = pytest.mark.slow
URI = "sample.mcool::/resolutions/500000"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copyfile(Path(__file__).parents[1] / "test_data/sample.mcool", tmp_path / "sample.mcool")
    monkeypatch.chdir(tmp_path)


def command(line):
    assert run(line.split()) == 0


def assert_balanced(uri):
    matrix = cooler.Cooler(uri).matrix(balance=True)[:]
    sums = np.nansum(np.triu(matrix, 2) + np.tril(matrix, -2), axis=1)
    assert np.count_nonzero(sums) > len(sums) / 2
    np.testing.assert_allclose(sums[sums > 0], 1, rtol=1e-6)


def test_cool_check_export_and_report():
    command(f"cool {URI} --json summary.json")
    assert_balanced(URI)
    assert len(json.loads(Path("summary.json").read_text())["matrices"]) == 1
    command(f"check {URI}")
    command(f"export {URI} -o weights.tsv")
    assert len(Path("weights.tsv").read_text().splitlines()) == 1 + cooler.Cooler(URI).shape[0]
    command(f"report {URI} -o page.html")
    assert "<html" in Path("page.html").read_text()


def test_zoomify_with_shrink_and_a_group():
    command(f"zoomify {URI} -r 1000000 -o a.mcool --method shrink")
    command("check a.mcool")
    command("cool a.mcool sample.mcool -r 500000 --shared-mask --force")
    assert_balanced("a.mcool::/resolutions/500000")


def test_convert_and_match():
    shutil.copyfile(Path(__file__).parents[1] / "test_data/sample.pairs.gz", "a.pairs.gz")
    command("convert a.pairs.gz -r 5kb -o b.mcool -o b.hic")
    command("check b.mcool b.hic")
    command("match a.pairs.gz b.hic -r 5kb --contacts 50000 -o matched")
    assert_balanced("matched/a.mcool::/resolutions/5000")
    command("export b.mcool --format expected -o expected.tsv")


def test_a_hic_file_with_a_block_of_one_pixel():
    Path("a.pairs").write_text("#chromsize: a 5000\na 1 a 2\n")
    for version in (8, 9):
        command(f"convert a.pairs -r 1kb --no-balance -f -o a.hic --hic-version {version}")
        command("convert a.hic --no-balance -f -o a.cool")
        assert cooler.Cooler("a.cool").pixels()[:].to_numpy().tolist() == [[0, 0, 1]]


def test_hic():
    runpy.run_path(str(Path(__file__).with_name("hics.py")))["write_hic"](Path("a.hic"))
    command("hic a.hic")
    command("check a.hic")
    command("hic a.hic -o a.mcool")
    assert_balanced("a.mcool::/resolutions/100")


def test_hicpro():
    clr = cooler.Cooler(URI)
    text = {"sep": "\t", "header": False, "index": False}
    (clr.pixels()[:] + np.array([1, 1, 0])).to_csv("a.matrix", **text)
    clr.bins()[:].assign(id=1 + np.arange(clr.shape[0])).to_csv("a.bed", **text)
    command("hicpro a.matrix --bins a.bed -o a.cool")
    assert_balanced("a.cool")


def test_the_functions_for_maps():
    clr = cooler.Cooler(URI)
    weights = hicbalance.balance(clr).to_frame()["weight"]
    theirs, _ = cooler.balance_cooler(clr, tol=1e-12, max_iters=1000)
    np.testing.assert_allclose(weights, theirs, rtol=1e-5)
    with pytest.warns(UserWarning, match="sample.mcool") as caught:
        hicbalance.balance_cooler(clr, max_iters=1, tol=1e-20)
    assert "ConvergenceWarning" in [warning.category.__name__ for warning in caught]


def test_matrices_and_tensors():
    cube = np.random.default_rng(0).uniform(1, 2, (4, 4, 4))
    matrix = hicbalance.balance_matrix(sparse.csr_array(cube[0])).balanced()
    np.testing.assert_allclose([matrix.sum(axis=0), matrix.sum(axis=1)], 1, rtol=1e-6)
    np.testing.assert_allclose(hicbalance.balance_tensor(cube).balanced().sum(0), 1, rtol=1e-6)


def test_the_path_that_only_very_large_maps_take():
    keys = np.array([900_000, -1, 5, 900_000], dtype=np.int32)
    names = _to_slots(keys)
    assert keys.tolist() == [2, 0, 1, 2]
    assert names.tolist() == [5, 900_000]
