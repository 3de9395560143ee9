"""Every route gives the same mask, for each kind of map and in either order of input."""

import shutil
import warnings
from contextlib import nullcontext

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, pixel_table, write_cool
from planted import captured, planted

import hicbalance
from hicbalance._cli.main import run

# Each kind of map is the sum of two samples, at two resolutions.
KIND_SIZES = [300, 200, 100]
RESOLUTIONS = [1000, 10_000]
PLACES = np.arange(sum(KIND_SIZES))
DOSE = np.where(PLACES // 10 == 7, 0.1, 1)
LOCI = [(PLACES >= 100) & (PLACES < 160), (PLACES >= 350) & (PLACES < 400)]
KINDS = {
    "ordinary": (lambda k: planted(150, DOSE, seed=k)[0], {}),
    "shallow": (lambda k: planted(2, DOSE, seed=k)[0], {}),
    "capture": (lambda k: captured(LOCI[k], 2500, seed=k), {}),
    "no weights at first": (lambda k: planted(150, DOSE, seed=k)[0], {"min_count": 1000}),
}


def write_pairs(path, matrix):
    bins = bin_table(KIND_SIZES)
    table = pixel_table(matrix)
    rows = table.loc[table.index.repeat(table["count"])]
    ends = [bins.loc[rows[f"bin{k}_id"]].reset_index() for k in (1, 2)]
    columns = [".", ends[0]["chrom"], ends[0]["start"] + 1, ends[1]["chrom"], ends[1]["start"] + 1]
    header = [f"#chromsize: chr{k + 1} {size * 1000}\n" for k, size in enumerate(KIND_SIZES)]
    text = pd.DataFrame(dict(enumerate(columns))).to_csv(sep="\t", header=False, index=False)
    path.write_text("".join(["## pairs format v1.0\n", *header, text]))


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    """Return a folder with the samples and their sum in every form, and the options."""
    folder = tmp_path_factory.mktemp("kind")
    make, options = KINDS[request.param]
    samples = {"a": make(0), "b": make(1)}
    for name, matrix in (samples | {"sum": samples["a"] + samples["b"]}).items():
        source = write_cool(folder / f"{name}.cool", matrix, KIND_SIZES)
        outputs = [folder / f"{name}.mcool", folder / f"{name}.hic"]
        hicbalance.convert(source, outputs, resolutions=RESOLUTIONS, balance=False)
    for name, matrix in samples.items():
        write_pairs(folder / f"{name}.pairs", matrix)
    return request.param, folder, options


def command(words):
    """Return a route that runs a command, and reads the masks of the file that it names last."""

    def masks(options):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        *arguments, target = words.split()
        assert run([*arguments, *flags]) == 0
        return [np.isnan(hicbalance.load(target, resolution=r).weights) for r in RESOLUTIONS]

    return masks


def each_resolution(opened):
    def masks(options):
        with h5py.File("sum.mcool", "r+") if opened == "handle" else nullcontext() as file:
            groups = [f"/resolutions/{size}" for size in RESOLUTIONS]
            sources = {
                "hic": [f"sum.hic::{group}" for group in groups],
                "uri": [f"sum.mcool::{group}" for group in groups],
                "handle": [file and cooler.Cooler(file[group]) for group in groups],
            }
            if opened == "Cooler":
                sources["Cooler"] = map(cooler.Cooler, sources["uri"])
            return [np.isnan(hicbalance.balance(s, **options).weights) for s in sources[opened]]

    return masks


ONE_INPUT = [
    "cool sum.mcool sum.mcool",
    "cool sum.mcool -o o.mcool o.mcool",
    "hic sum.hic sum.hic",
    "hic sum.hic -o o.mcool o.mcool",
    "zoomify sum.cool -r 10kb -o o.mcool o.mcool",
    "convert sum.cool -r 1kb,10kb -o o.hic o.hic",
]
TWO_INPUTS = [
    "convert {}.pairs {}.pairs -r 1kb,10kb -o o.mcool o.mcool",
    "convert {}.pairs {}.cool -r 1kb,10kb -o o.hic o.hic",
    "convert {}.mcool {}.hic -o o.mcool o.mcool",
    "cool {}.mcool {}.mcool --pooled a.mcool",
    "hic {}.hic {}.hic --pooled b.hic",
]
MASK_ROUTES = (
    {words: command(words) for words in ONE_INPUT}
    | {w.format(*order): command(w.format(*order)) for w in TWO_INPUTS for order in ("ab", "ba")}
    | {name: each_resolution(name) for name in ("uri", "hic", "Cooler", "handle")}
)


@pytest.fixture
def expected_masks(kind, masks_of_the_sum, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(kind[1], tmp_path / "here"))
    return masks_of_the_sum


@pytest.fixture(scope="module")
def masks_of_the_sum(kind):
    name, folder, options = kind
    with warnings.catch_warnings(action="ignore", category=hicbalance.HicBalanceWarning):
        results = hicbalance.balance_file(folder / "sum.mcool", dry_run=True, **options).values()
    fine, coarse = (np.isnan(result.weights) for result in results)
    if name == "capture":
        np.testing.assert_array_equal(coarse, ~(LOCI[0] | LOCI[1])[::10])
    else:
        assert coarse[7]
        assert coarse.mean() < 0.3
        # The one kind with options has a filter that masks every bin of the fine resolution.
        assert fine.all() == bool(options)
    return [fine, coarse]


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
@pytest.mark.parametrize("route", MASK_ROUTES)
def test_every_route_gives_the_same_mask(kind, expected_masks, route):
    for found, expected in zip(MASK_ROUTES[route](kind[2]), expected_masks, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
@pytest.mark.parametrize("order", [("sum.mcool", "twin.hic"), ("twin.hic", "sum.mcool")])
@pytest.mark.parametrize("ending", ["mcool", "hic"])
def test_match_gives_the_same_mask(kind, expected_masks, order, ending):
    shutil.copy("sum.hic", "twin.hic")
    route = command(f"match {' '.join(order)} --format {ending} -o m m/twin.{ending}")
    for found, expected in zip(route(kind[2]), expected_masks, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
@pytest.mark.parametrize("kind", ["capture"], indirect=True)
@pytest.mark.parametrize(
    "words",
    [
        "convert b.mcool a.hic -r 10kb -o o.mcool",
        "cool b.mcool a.mcool -r 10kb --prior pooled",
        "match a.cool b.mcool -r 10kb --pooled -o m",
    ],
)
def test_a_coarse_sum_or_pool_follows_its_finest_inputs(kind, expected_masks, words):
    assert run(words.split()) == 0
    target = {"convert": "o.mcool", "cool": "a.mcool", "match": "m/a.mcool"}[words.split()[0]]
    reasons = hicbalance.load(target, resolution=10_000).reasons
    np.testing.assert_array_equal(reasons == hicbalance.Reason.OFF_TARGET, expected_masks[1])
