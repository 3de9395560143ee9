"""Small maps for tests, and plain, slow versions of what the package computes."""

from itertools import combinations, pairwise

import cooler
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

BINSIZE = 1000
UNFILTERED = {"preset": "cooler", "min_nnz": 0, "mad_max": 0, "ignore_diags": 0}


def random_map(bins, seed=0, depth=30.0):
    """Return a dense symmetric map with distance decay, uneven visibility, and a few poor bins."""
    rng = np.random.default_rng(seed)
    seen = rng.lognormal(0, 0.3, bins) * np.where(rng.random(bins) < 0.05, 0.02, 1)
    distance = np.abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    upper = np.triu(rng.poisson(depth * (0.05 + 1 / (1 + distance)) * np.outer(seen, seen)))
    return upper + np.triu(upper, 1).T


def graph(bins, edges):
    """Return a symmetric matrix with small, unequal counts at these pairs of bins."""
    matrix = np.zeros((bins, bins))
    for i, j in edges:
        matrix[i, j] = matrix[j, i] = 1 + (3 * i + 5 * j) % 4
    return matrix


def bin_table(sizes):
    return cooler.binnify(
        pd.Series({f"chr{k + 1}": size * BINSIZE for k, size in enumerate(sizes)}), BINSIZE
    )


def pixel_table(matrix, *, square=False):
    entries = sparse.coo_array(sparse.csr_array(matrix if square else sparse.triu(matrix)))
    return pd.DataFrame({"bin1_id": entries.row, "bin2_id": entries.col, "count": entries.data})


def write_cool(uri, matrix, sizes=None, *, square=False, bins=None):
    cooler.create_cooler(
        str(uri),
        bin_table(sizes or [matrix.shape[0]]) if bins is None else bins,
        pixel_table(matrix, square=square),
        dtypes={"count": matrix.dtype},
        symmetric_upper=not square,
        triucheck=not square,
        mode="a",
    )
    return str(uri)


def write_contigs(path, matrix, size):
    """Write a map of equal contigs with h5py, because cooler takes a minute over 50,000."""
    bins = np.arange(matrix.shape[0])
    upper = sparse.triu(matrix, format="csr")
    contigs = len(bins) // size
    columns = {
        "chroms/name": np.array([f"c{k}" for k in range(contigs)], dtype="S"),
        "chroms/length": np.full(contigs, size * BINSIZE),
        "bins/chrom": bins // size,
        "bins/start": bins % size * BINSIZE,
        "bins/end": (bins % size + 1) * BINSIZE,
        "indexes/chrom_offset": np.arange(contigs + 1) * size,
        "indexes/bin1_offset": upper.indptr,
    } | {f"pixels/{name}": column.to_numpy() for name, column in pixel_table(upper).items()}
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file.create_dataset(name, data=values, compression="gzip", shuffle=True)
        file.attrs.update({"format": "HDF5::Cooler", "format-version": 3, "nnz": upper.nnz})
        file.attrs.update({"bin-type": "fixed", "bin-size": BINSIZE, "nbins": len(bins)})
        file.attrs.update({"storage-mode": "symmetric-upper", "nchroms": contigs})
    return str(path)


def rewrite_pixels(path, change=None, **storage):
    """Replace the pixel table by `change` of it, leaving the index as it was."""
    with h5py.File(path, "r+") as file:
        table = pd.DataFrame({name: data[:] for name, data in file["pixels"].items()})
        table = change(table) if change else table
        for name in table:
            del file["pixels"][name]
            values = table[name].to_numpy()
            options = storage or {"compression": "gzip", "shuffle": True, "chunks": (200,)}
            file["pixels"].create_dataset(name, data=values, **options)
        file.attrs["nnz"] = len(table)


def stored(uri, name="weight"):
    """Return a stored column of the bin table, and its attributes."""
    path, _, group = str(uri).partition("::")
    with h5py.File(path) as file:
        data = file[group or "/"]["bins"][name]
        return data[:], dict(data.attrs)


def row_sums(matrix, weights, ignore_diags=2, sizes=None, mode="genome"):
    """Return the balanced row sums of the kept bins."""
    index = np.arange(len(weights))
    chrom = np.repeat(np.arange(len(sizes)), sizes) if sizes else 0 * index
    same = np.equal.outer(chrom, chrom)
    used = np.abs(np.subtract.outer(index, index)) >= ignore_diags
    used &= {"genome": True, "cis": same, "trans": ~same}[mode]
    x = np.nan_to_num(weights)
    if mode == "trans":
        x = x / (1 - np.array(sizes)[chrom] / len(x))
    return (x * ((matrix * used) @ x))[np.isfinite(weights)]


def audit(uri):
    """Return the bins kept and the worst row error, by cooler's own balanced pixels."""
    clr = cooler.Cooler(str(uri))
    weights, attrs = stored(uri)
    table = clr.pixels()[:]
    i = table["bin1_id"].to_numpy()
    j = table["bin2_id"].to_numpy()
    chrom = pd.factorize(clr.bins()["chrom"][:])[0]
    used = (j - i >= attrs["ignore_diags"]) & ((chrom[i] == chrom[j]) | ~attrs["cis_only"])
    values = np.nan_to_num(table["count"].to_numpy() * weights[i] * weights[j]) * used
    sums = np.bincount(i, values, len(weights)) + np.bincount(j, values * (i != j), len(weights))
    kept = np.isfinite(weights)
    return int(kept.sum()), np.abs(sums[kept] - 1).max(initial=0)


def brute_force_mask(matrix, targets=None):
    """Apply the balanceability rule by going through every set of rows.

    The rows that a maximum flow leaves unsatisfied are the smallest set with the greatest
    shortfall. The dead ends are the smallest sets that need exactly what their columns offer,
    where other rows want those columns too.
    """
    linked = matrix > 0
    kept = set(range(len(matrix)))
    targets = np.ones(len(matrix), dtype=int) if targets is None else targets

    def partners(rows):
        return {j for j in kept if any(linked[i, j] for i in rows)}

    def total(indices):
        return sum(targets[list(indices)])

    while kept:
        sets = []  # The smallest come first.
        for size in range(1, len(kept) + 1):
            sets += map(set, combinations(sorted(kept), size))
        shortfalls = [total(rows) - total(partners(rows)) for rows in sets]
        if max(shortfalls) > 0:
            kept -= sets[shortfalls.index(max(shortfalls))]
            continue
        tight = [rows for rows, short in zip(sets, shortfalls, strict=True) if short == 0]
        dead_ends = set()
        for rows in tight:
            is_smallest = not any(other < rows for other in tight)
            if is_smallest and partners(partners(rows)) != rows:
                dead_ends |= rows
        if not dead_ends:
            break
        kept -= dead_ends
    return np.isin(np.arange(len(matrix)), list(kept))


def chromosome_slices(sizes):
    return [slice(lo, hi) for lo, hi in pairwise(np.cumsum([0, *sizes]))]
