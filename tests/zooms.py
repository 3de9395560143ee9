"""The map that the zoomify tests coarsen, and helpers that read its resolutions back."""

import cooler
import h5py
import numpy as np
import pandas as pd
from maps import random_map

# The contigs cover these cases: a short last bin, a single bin, no contacts, and an end that falls
# on the border of a bin.
LENGTHS = pd.Series({"a": 61_500, "one": 400, "empty": 7_000, "b": 40_000, "c": 10_001})
BINS = cooler.binnify(LENGTHS, 1000)


def contacts():
    filled = (BINS["chrom"] != "empty").to_numpy()
    return (random_map(len(BINS)) * np.outer(filled, filled)).astype(np.int32)


def sizes(path):
    with h5py.File(path) as file:
        return sorted(map(int, file["resolutions"]))


def level_of(path, size):
    return cooler.Cooler(f"{path}::/resolutions/{size}")
