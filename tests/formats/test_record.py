"""The record of a column: every command learns from it who wrote the weights, and how."""

import io
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from maps import random_map, write_cool
from matplotlib.figure import Figure

import hicbalance
from hicbalance import plot

MATRIX = random_map(60, depth=200)


@pytest.fixture
def path(tmp_path):
    return write_cool(tmp_path / "map.cool", MATRIX, [35, 25])


@pytest.mark.parametrize(
    ("name", "power", "divisive"), [("GW_VC", 1, True), ("INTER_VC", 1, True), ("KR", -1, False)]
)
def test_exports_and_plots_agree_on_whether_weights_divide(path, cli, name, power, divisive):
    coverage = MATRIX.sum(axis=1) / 1000
    with h5py.File(path, "r+") as file:
        file["bins"][name] = coverage**power
    table = pd.read_table(io.StringIO(cli("export", path, "--name", name).out))
    np.testing.assert_allclose(table["weight"], 1 / coverage)
    ax = plot.weights(path, name=name, ax=Figure().add_subplot())
    assert ax.get_ylabel() == ("divisive weight" if divisive else "weight")
    ax = plot.contact_map(path, name=name, ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.images[0].get_array(), MATRIX / np.outer(coverage, coverage))


@pytest.mark.parametrize("command", ["cool", "check", "export"])
def test_a_newer_format_asks_for_an_upgrade(path, cli, command):
    hicbalance.balance_file(path)
    with h5py.File(path, "r+") as file:
        file["bins/weight"].attrs.update(hicbalance_format=99, hicbalance_version="9.0")
    ran = cli(command, path)
    assert ran.code == 1
    assert re.search(r"\(9\.0\) .* format 99.* Upgrade hicbalance", ran.errors[0])
    assert cli("cool", path, "--force").code == 0
    assert cli(command, path).code == 0


def test_only_the_record_reads_attributes():
    package = Path(hicbalance.__file__).parent
    readers = [
        file.name
        for file in package.rglob("*.py")
        if re.search(r"(?<!heading)(?<!self)\.attributes(\[|\.get)|stats\[[\"']", file.read_text())
    ]
    assert sorted(readers) == []


@pytest.mark.parametrize("name", ["min_percentile", "max_iters", "rtol", "targets_digest"])
def test_an_absent_attribute_means_the_default(path, cli, name):
    """This is how a column looks to a later release that has gained an option."""
    assert cli("cool", path).code == 0
    with h5py.File(path, "r+") as file:
        del file["bins/weight"].attrs[name]
    before = Path(path).read_bytes()
    assert "up to date" in cli("cool", path).out
    assert "another --min-percentile" in cli("cool", path, "--min-percentile", "5").errors[0]
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("method", ["ICE", "shrink", 3])
def test_another_tools_method_is_not_ours(path, method):
    with h5py.File(path, "r+") as file:
        file["bins/weight"] = 1 / MATRIX.sum(axis=1)
        file["bins/weight"].attrs["method"] = method
    loaded = hicbalance.load(path)
    assert plot.weights(loaded, ax=Figure().add_subplot()).get_ylabel() == "weight"
    assert loaded.stats["method"] == method
    assert "another tool's" in repr(loaded)


@pytest.mark.parametrize(
    "options",
    [
        {"cis_only": True, "mad_high": 4.5},
        {"method": "shrink", "shrink_strength": 3},
        {"method": "shrink", "blacklist": [3], "ignore_dist": 3000},
    ],
)
def test_stats_survive_storing(path, options):
    result = hicbalance.balance(path, **options)
    result.store()
    np.testing.assert_equal(hicbalance.load(path).stats, result.stats)
