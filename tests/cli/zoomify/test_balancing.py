"""The weights that zoomify gives each resolution, and the flags that choose them."""

import json
from pathlib import Path

import numpy as np
import pytest
from maps import audit, stored
from zooms import contacts, level_of

import hicbalance


@pytest.mark.slow
def test_each_resolution_has_the_weights_that_cool_gives(cool, cli):
    before = Path(cool).read_bytes()
    flags = ["--cis-only", "--min-nnz", 3, "--ignore-diags", 1]
    ran = cli("zoomify", cool, "-r", "2000,5000", *flags, "--json", "s.json", "--report", "r.html")
    assert ran.code == 0
    assert ran.out.count("in.mcool::/resolutions/") == 3
    assert cli("cool", "in.mcool", *flags).out.count("up to date") == 3
    assert cli("cool", "in.mcool", *flags, "--name", "again").code == 0
    for size in (1000, 2000, 5000):
        uri = level_of("in.mcool", size).uri
        np.testing.assert_array_equal(stored(uri)[0], stored(uri, "again")[0])
        assert audit(uri)[1] <= 1e-8
    summary = json.loads(Path("s.json").read_text())["matrices"]
    assert [(entry["path"], entry["resolution"]) for entry in summary] == [
        ("in.mcool", size) for size in (1000, 2000, 5000)
    ]
    assert "resolutions/5000" in Path("r.html").read_text()
    assert Path(cool).read_bytes() == before
    assert cli("multiqc", "s.json", "-o", "qc").code == 0
    table = json.loads(Path("qc/hicbalance_matrices_mqc.json").read_text())["data"]
    assert list(table) == ["s 1 kb", "s 2 kb", "s 5 kb"]
    assert "r.html: is not a summary" in cli("multiqc", "r.html", "-o", "qc").errors[0]


def test_a_command_line_written_for_cooler(cool, cli):
    line = ["-n", 2, "-c", 10**7, "-r", 2000, "--balance", "--out", "x.mcool::/", cool]
    inner = ["--balance-args", "--nproc 4 -c 1000 --mad-max 3 --force --name 'my weight'"]
    assert cli("zoomify", *line, *inner).code == 0
    assert stored("x.mcool::resolutions/2000", "my weight")[1]["mad_max"] == 3
    assert "already exists" in cli("zoomify", *line, *inner).errors[0]
    assert cli("zoomify", *line, "--force").code == 0


def test_a_method_brings_its_defaults_through_balance_args(cool, cli):
    assert cli("zoomify", cool, "-r", 2000, "--balance-args", "--method shrink").code == 0
    assert cli("cool", "in.mcool", "--method", "shrink").out.count("up to date") == 2


def test_a_prior_is_needed_only_at_the_wanted_resolutions(cool, cli):
    line = ["zoomify", cool, "--only", "-r", "2000,4000"]
    assert cli(*line, "-o", "deep.mcool").code == 0
    flags = "--method", "shrink", "--prior", "deep.mcool"
    assert cli(*line, *flags).code == 0
    assert cli("cool", "in.mcool", *flags).out.count("up to date") == 2


@pytest.mark.slow
def test_dask_workers_balance_the_finished_resolutions(cool):
    from distributed import Client

    here = hicbalance.zoomify(cool, resolutions=2000)
    with Client(processes=False, n_workers=1, dashboard_address=None, protocol="inproc") as client:
        there = hicbalance.zoomify(cool, resolutions=2000, client=client, force=True)
    assert list(there) == ["/resolutions/1000", "/resolutions/2000"]
    for group, result in here.items():
        np.testing.assert_allclose(stored(f"in.mcool::{group}")[0], result.weights, 1e-7)


@pytest.mark.slow
@pytest.mark.hictkpy
def test_cooltools_and_hictk_read_the_result(cool):
    import cooltools
    import hictkpy

    hicbalance.zoomify(cool, resolutions=[2000])
    for size in hictkpy.MultiResFile("in.mcool").resolutions():
        clr = level_of("in.mcool", size)
        found = hictkpy.File("in.mcool", size).fetch(normalization="weight").to_df()["count"]
        np.testing.assert_allclose(found, clr.matrix(as_pixels=True)[:]["balanced"])
    assert cooltools.coverage(clr, ignore_diags=0)[1].sum() == 2 * np.triu(contacts()).sum()
