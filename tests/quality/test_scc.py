"""The SCC, against a plain version, values that hicrep 0.2.6 gave, and real random splits."""

import tracemalloc

import cooler
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, chromosome_slices, random_map, rewrite_pixels, write_contigs, write_cool
from scipy import signal, sparse

import hicbalance
from hicbalance._balance.scc import Scale, usual_resolution

SIZES = [45, 2, 23]
# hicrepSCC(one, other, h=3, dBPMax=5_000_000, bDownSample=False), of the samples 1, 2 and 4.
HICREP_HCT116 = [0.9892824994152648, 0.9730261117603051, 0.9557455482424603]
# The same with h=20, for each chromosome of the halves that the test makes.
HICREP_MOUSE = [
    *(0.7980191681507429, 0.8113079597773241, 0.814452045140991, 0.8314893200350966),
    *(0.803337831693495, 0.8039992765809613, 0.755154357596027, 0.819054885117606),
    *(0.7783547225756887, 0.8150745473601516, 0.8101880085486067, 0.8168365419750293),
    *(0.8322823923060216, 0.7806526648445076, 0.7974166118410314, 0.8309747632441763),
    *(0.7938997828462792, 0.808281946027058, 0.7760087721241381, 0.761662639659385),
]


def plain_scc(one, other, h, diagonals):
    window = np.ones((2 * h + 1, 2 * h + 1))
    sizes = signal.convolve2d(np.ones(one.shape), window, "same")
    bands = (np.tril(np.triu(matrix, 1), diagonals) for matrix in (one, other))
    one, other = (signal.convolve2d(band, window, "same") / sizes for band in bands)
    total = weight = 0
    for d in range(1, diagonals + 1):
        x = one.diagonal(d)
        y = other.diagonal(d)
        either = x + y > 0
        x = x[either]
        y = y[either]
        if len(x) > 1:
            is_constant = min(np.ptp(x), np.ptp(y)) < 1e-12
            total += 0 if is_constant else (len(x) + 1) * np.corrcoef(x, y)[0, 1]
            weight += len(x) + 1
    return total / weight


def genome_rows(frame):
    return frame[frame["chrom"] == "genome"]


def drawn(matrix, share, seed):
    upper = np.random.default_rng(seed).binomial(np.triu(matrix), share)
    return upper + np.triu(upper, 1).T


@pytest.fixture
def files(tmp_path):
    def write(*matrices, sizes=None, **how):
        paths = [tmp_path / f"s{k}.cool" for k in range(len(matrices))]
        for path, matrix in zip(paths, matrices, strict=True):
            path.unlink(missing_ok=True)
            write_cool(path, matrix, sizes, **how)
        return paths

    return write


@pytest.mark.parametrize(
    ("depth", "h", "diagonals", "factor"),
    [(30, 2, 12, 1), (0.4, 1, 100, 1), (0.4, 0, 9, 1), (3, 60, 5, 1), (0.4, 3, 30, 0.37)],
)
def test_each_chromosome_equals_the_plain_version(files, depth, h, diagonals, factor):
    maps = [random_map(70, seed, depth) * factor for seed in range(3)]
    paths = files(*maps, sizes=SIZES)
    frame = hicbalance.scc(paths, resolution=1000, smoothing=h, max_distance=1000 * diagonals)
    first, _, last = chromosome_slices(SIZES)
    for a, b in ((0, 1), (0, 2), (1, 2)):
        rows = frame[(frame["sample1"] == f"s{a}") & (frame["sample2"] == f"s{b}")]
        expected = [
            plain_scc(maps[a][on, on], maps[b][on, on], h, diagonals) for on in (first, last)
        ]
        assert list(rows["chrom"]) == ["genome", "chr1", "chr3"]
        mean = np.average(expected, weights=[45, 23])
        np.testing.assert_allclose(rows["scc"], [mean, *expected], atol=1e-9)
    assert frame["ceiling"].isna().all() == (factor != 1)


def test_storage_order_format_and_a_finer_resolution_change_nothing(files, tmp_path):
    maps = [random_map(70, seed) for seed in range(2)]
    paths = files(*maps, sizes=SIZES)
    coarse = [tmp_path / name for name in ("a.mcool", "b.hic")]
    for path, output in zip(paths, coarse, strict=True):
        hicbalance.convert(path, output, resolutions=[2000, 6000], balance=False)
    settings = {"resolution": "2kb", "smoothing": 1, "max_distance": 20_000}
    expected = hicbalance.scc(coarse, **settings)[["scc", "ceiling"]]
    paths = files(*maps, sizes=SIZES, square=True)
    rewrite_pixels(paths[0], lambda table: table.sample(frac=1, random_state=0))
    found = hicbalance.scc({"x": paths[0], "y": cooler.Cooler(str(paths[1]))}, **settings)
    pd.testing.assert_frame_equal(found[["scc", "ceiling"]], expected, atol=1e-12)
    assert set(found["sample1"] + found["sample2"]) == {"xy"}


def test_a_chromosome_that_one_sample_lacks_is_left_out(files):
    one = random_map(70, 0)
    other = random_map(70, 1)
    other[47:] = other[:, 47:] = 0
    frame = hicbalance.scc(files(one, other, sizes=SIZES))
    assert list(frame["chrom"]) == ["genome", "chr1"]
    assert frame["scc"][0] == pytest.approx(frame["scc"][1])


@pytest.mark.parametrize(("depth", "share"), [(2, 0.5), (20, 0.1)])
def test_the_ceiling_is_the_mean_score_of_random_splits(files, depth, share):
    pool = random_map(150, 0, depth)
    parts = [drawn(pool, share, seed) for seed in range(30)]
    splits = [plain_scc(part, pool - part, 2, 20) for part in parts]
    paths = files(parts[0], pool - parts[0])
    frame = hicbalance.scc(paths, resolution=1000, smoothing=2, max_distance=20_000)
    assert 0.1 < np.mean(splits) < 0.9
    assert frame["ceiling"][0] == pytest.approx(np.mean(splits), abs=0.02)


@pytest.mark.parametrize(
    ("lengths", "resolution", "expected"),
    [
        ([150e6] * 20, 100_000, (100_000, 3, 5e6)),
        ([150e6] * 20, 40_000, (100_000, 5, 5e6)),
        ([150e6] * 20, 10_000, (100_000, 20, 5e6)),
        ([150e6] * 20, 2_500_000, (100_000, 1, 12.5e6)),
        ([25e6] * 5 + [1e4] * 900, 50_000, (50_000, 3, 2.5e6)),
        ([9e5] * 16, 2000, (2000, 3, 1e5)),
    ],
)
def test_the_settings_suit_the_genome(lengths, resolution, expected):
    usual = usual_resolution(np.array(lengths, dtype=np.int64))
    assert (usual, *Scale.suited(resolution, usual)[1:]) == expected


def test_memory_follows_the_band(tmp_path):
    bins = 200_000
    counts = np.random.default_rng(0).poisson(3, (2, bins - 1))
    bands = [
        sparse.coo_array((own, (range(bins - 1), range(1, bins))), (bins, bins)) for own in counts
    ]
    paths = [write_contigs(tmp_path / f"{k}.cool", band, bins) for k, band in enumerate(bands)]
    hicbalance.scc(paths, resolution=1000, max_distance=2000, smoothing=1)  # Loads the kernels.
    tracemalloc.start()
    hicbalance.scc(paths, resolution=1000, max_distance=500_000, smoothing=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bins * 500  # A dense band would take eight times this.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": 1500}, "Choose from 1000 and their multiples"),
        ({"resolution": [1000, 2000]}, "resolution must be one length"),
        ({"smoothing": -1}, "smoothing must be a whole number"),
        ({"resolution": 2000, "max_distance": 1000}, "max_distance must be at least"),
    ],
)
def test_bad_settings_are_refused(files, options, message):
    with pytest.raises(hicbalance.HicBalanceError, match=message):
        hicbalance.scc(files(random_map(20, 0), random_map(20, 1)), **options)


def test_samples_that_cannot_be_compared_are_refused(tmp_path):
    one = write_cool(tmp_path / "one.cool", random_map(20))
    other = write_cool(tmp_path / "other.cool", random_map(20), [10, 10])
    uneven = bin_table([20])
    uneven.loc[0, "end"] = uneven.loc[1, "start"] = 300
    variable = write_cool(tmp_path / "variable.cool", random_map(20), bins=uneven)
    cases = {
        "two or more": [one],
        "named twice": [one, one],
        "needs the bins of": [one, other],
        "bins of several sizes": [one, variable],
    }
    for message, sources in cases.items():
        with pytest.raises(hicbalance.HicBalanceError, match=message):
            hicbalance.scc(sources)


def hct116(corpus):
    return [corpus / f"human_hct116_rep{k}_chr22_100kb.cool" for k in (1, 2, 4)]


def test_real_replicates_equal_hicrep(corpus):
    rows = genome_rows(hicbalance.scc(hct116(corpus)))
    np.testing.assert_allclose(rows["scc"], HICREP_HCT116, rtol=0, atol=1e-9)


def test_the_scc_over_its_ceiling_does_not_follow_depth(corpus, files):
    whole = genome_rows(hicbalance.scc(hct116(corpus)))
    coolers = [cooler.Cooler(str(path)) for path in hct116(corpus)]
    maps = [clr.matrix(balance=False)[:] for clr in coolers]
    shallow = [drawn(m, 200_000 / np.triu(m).sum(), seed) for seed, m in enumerate(maps)]
    bins = coolers[0].bins()[["chrom", "start", "end"]][:]
    downsampled = genome_rows(hicbalance.scc(files(*shallow, bins=bins)))
    assert (downsampled["scc"] < whole["scc"] - 0.025).all()
    np.testing.assert_allclose(
        downsampled["scc_over_ceiling"], whole["scc_over_ceiling"], atol=0.02
    )


@pytest.mark.slow
def test_halves_of_a_genome_equal_hicrep(corpus, tmp_path):
    clr = cooler.Cooler(str(corpus / "mouse_scc1ctrl_10kb.cool"))
    pixels = clr.pixels()[:]
    bins = clr.bins()[["chrom", "start", "end"]][:]
    # No random generator makes this split, so that it stays the one that hicrep was given.
    ids = pixels[["bin1_id", "bin2_id"]].to_numpy(np.int64)
    half = (pixels["count"] + ids @ [7919, 104729] % 1009 % 2) // 2
    paths = [str(tmp_path / name) for name in ("a.cool", "b.cool")]
    for path, counts in zip(paths, (half, pixels["count"] - half), strict=True):
        own = pixels.assign(count=counts)[counts > 0]
        cooler.create_cooler(path, bins, own, h5opts={"compression": None})
    frame = hicbalance.scc(paths, resolution=10_000)
    np.testing.assert_allclose(frame["scc"][1:], HICREP_MOUSE, rtol=0, atol=1e-9)
