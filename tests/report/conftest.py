import shutil
from pathlib import Path

import cooler
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hicbalance

matplotlib.use("agg")


@pytest.fixture(scope="session")
def balanced(tmp_path_factory):
    """The sample at 50 kb with our weights, and cooler's as `ice`. Tests only read it."""
    source = Path(__file__).parents[2] / "test_data" / "sample.mcool"
    path = shutil.copyfile(source, tmp_path_factory.mktemp("balanced") / "sample.mcool")
    hicbalance.balance_file(path, min_count=700)
    clr = cooler.Cooler(f"{path}::/resolutions/50000")
    cooler.balance_cooler(clr, store=True, store_name="ice", min_count=700)
    return clr


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def make_cool(tmp_path):
    """Write a random map with these numbers of bins for each chromosome."""

    def make(sizes, name="map.cool", *, contacts=40, square=False, mode="w"):
        bins = cooler.binnify(pd.Series(sizes) * 1000, 1000)
        ends = np.random.default_rng(0).integers(0, len(bins), (2, contacts * len(bins)))
        ends = np.hstack([ends, ends[::-1]]) if square else np.sort(ends, axis=0)
        pairs, counts = np.unique(ends, axis=1, return_counts=True)
        pixels = pd.DataFrame({"bin1_id": pairs[0], "bin2_id": pairs[1], "count": counts})
        uri = f"{tmp_path}/{name}"
        cooler.create_cooler(
            uri, bins, pixels, symmetric_upper=not square, triucheck=not square, mode=mode
        )
        return uri

    return make
