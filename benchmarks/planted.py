"""A map of over 2³¹ pixels whose weights are known.

    python benchmarks/planted.py write OUT.cool
    python benchmarks/planted.py compare OUT.cool

Bins on a ring touch their 2,200 neighbours on each side, with the count v[i]·v[j], so the
weights are proportional to 1/v. Chunks are compressed here, because cooler would take an hour.
"""

import sys

import cooler
import deflate
import h5py
import numpy as np
import pandas as pd

BINS = 1_000_000
NEIGHBOURS_PER_SIDE = 2_200
ROWS_PER_CHUNK = 20
VISIBILITY = np.random.default_rng(0).integers(1, 5, BINS, dtype=np.int32)


def rows_from(first: int) -> dict[str, np.ndarray]:
    rows = np.arange(first, first + ROWS_PER_CHUNK, dtype=np.int32)[:, None]
    ahead = rows + np.arange(2, NEIGHBOURS_PER_SIDE + 2, dtype=np.int32)
    behind = rows + np.arange(
        BINS - NEIGHBOURS_PER_SIDE - 1, BINS - 1, dtype=np.int32
    )  # Around the ring.
    columns = np.hstack([ahead, behind])
    i = np.broadcast_to(rows, columns.shape)[columns < BINS]
    j = columns[columns < BINS]
    return {"bin1_id": i, "bin2_id": j, "count": VISIBILITY[i] * VISIBILITY[j]}


def write(path: str) -> None:
    bins = cooler.binnify(pd.Series({"ring": BINS * 100}), 100)
    cooler.create_cooler(path, bins, pd.DataFrame(rows_from(0)))
    size = BINS * NEIGHBOURS_PER_SIDE
    chunk = ROWS_PER_CHUNK * NEIGHBOURS_PER_SIDE
    with h5py.File(path, "r+") as file:
        waiting = {}
        done = 0
        lengths = []
        for name in list(file["pixels"]):
            del file["pixels"][name]
            file["pixels"].create_dataset(
                name, (size,), "<i4", chunks=(chunk,), compression="gzip", shuffle=True
            )
            waiting[name] = np.zeros(0, np.int32)
        for first in range(0, BINS, ROWS_PER_CHUNK):
            fresh = rows_from(first)
            lengths.append(np.bincount(fresh["bin1_id"] - first, minlength=ROWS_PER_CHUNK))
            waiting = {name: np.concatenate([waiting[name], fresh[name]]) for name in fresh}
            while len(waiting["count"]) >= chunk:
                for name, values in waiting.items():
                    # HDF5's shuffle filter puts the first bytes of all values first.
                    shuffled = values[:chunk].view(np.uint8).reshape(-1, 4).T.tobytes()
                    stored = bytes(deflate.zlib_compress(shuffled, 1))
                    file["pixels"][name].id.write_direct_chunk((done,), stored)
                    waiting[name] = values[chunk:]
                done += chunk
        file["indexes/bin1_offset"][1:] = np.cumsum(lengths)
        file.attrs["nnz"] = size


def compare(path: str) -> None:
    with h5py.File(path) as file:
        weights = file["bins/weight"][:]
    error = np.abs(weights * VISIBILITY * np.sqrt(2 * NEIGHBOURS_PER_SIDE) - 1).max()
    print(f"The weights are within {error:.0e} of the planted ones.")
    sys.exit(0 if error < 1e-7 else 1)


if __name__ == "__main__":
    jobs = {"write": write, "compare": compare}
    if len(sys.argv) != 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](sys.argv[2])
