import numpy as np
import pandas as pd
import pytest

from hicbalance._contacts.budget import Room
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.level import Level
from hicbalance._threads import ThreadPool

TYPES = {"count": np.dtype(np.int32), "score": np.dtype(np.float64)}


@pytest.mark.parametrize("seed", range(24))
def test_any_band_and_any_spill_give_the_sums_of_a_groupby(seed, tmp_path):
    rng = np.random.default_rng(seed)
    bins = [3, 70, 5000, 1_200_000][seed % 4]
    factor = rng.choice([2, 3, 40, 10**7])
    rows = rng.choice(rng.integers(bins, size=30), 2000)
    rows, columns = np.divmod(np.unique(rows * bins + rng.integers(bins, size=2000)), bins)
    table = pd.DataFrame({"row": rows // factor, "column": columns // factor})
    table["count"] = rng.integers(-(seed % 2), 2 ** rng.integers(1, 31), len(rows))
    table["score"] = np.where(rng.random(len(rows)) < 0.1, np.nan, rng.normal(size=len(rows)))
    room = Room(rng.choice([0, 5000, 1 << 20]), tmp_path, 2, int(rng.choice([13, 300, 10**5])))
    parents = (np.arange(bins) // factor).astype(np.int32)
    fine, coarse = (Level(n, True, TYPES, room, len(rows)) for n in (bins, int(parents[-1]) + 1))
    with fine.filling():
        for lo in rng.permutation(np.arange(0, len(rows), 111)):
            ids = (part[lo : lo + 111].astype(np.int32) for part in (rows, columns))
            fine.put(lo, *ids, [table[name].to_numpy()[lo : lo + 111] for name in TYPES])

    with ThreadPool(2) as pool:
        coarsen(fine, parents, coarse, pool)

    expected = table.groupby(["row", "column"], as_index=False).sum()
    lo = rng.integers(len(expected))
    hi = len(expected)
    assert (fine.ordered, coarse.ordered, coarse.size) == (True, True, hi)
    np.testing.assert_array_equal(np.transpose(coarse.read(lo, hi)[:3]), expected.values[lo:, :3])
    np.testing.assert_allclose(coarse.values("score", 0, hi, float), expected["score"], atol=1e-12)
    assert coarse.types["count"] == (np.int64 if expected["count"].max() >= 2**31 else np.int32)
    fine.close()
    coarse.close()


@pytest.mark.parametrize("bins", [65_536, 65_537, 1 << 24, (1 << 24) + 1])
def test_columns_come_back_whole_whatever_their_number_of_bytes(bins):
    columns = np.array([0, 255, 65_534, bins - 1], np.int32)
    level = Level(bins, False, {"count": np.dtype(np.int32)}, Room(1 << 20, None, 1, 1000), 4)
    with level.filling():
        level.put(0, np.zeros(4, np.int32), columns, [np.ones(4, np.int32)])
    np.testing.assert_array_equal(level.columns(0, 4), columns)
