"""Every public function that takes a file picks a resolution with `resolution=`."""

import inspect
import re
import shutil

import cooler
import numpy as np
import pytest
from maps import random_map, write_cool
from matplotlib.figure import Figure

import hicbalance
from hicbalance import InputError, plot

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")

# The files have 120 bins at 1 kb, and 60 at 2 kb.
COARSE_BINS = 60
# These take arrays alone, or have the signatures of cooler and iced.
WITHOUT_FILES = {
    "ICE_normalization",
    "balance_cooler",
    "balance_matrix",
    "balance_tensor",
    "filter_low_counts",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two copies of a balanced map at two resolutions, in both formats."""
    folder = tmp_path_factory.mktemp("resolutions")
    base = write_cool(folder / "base.cool", random_map(120, depth=100), [70, 50])
    hicbalance.convert(base, [folder / "a.mcool", folder / "a.hic"], resolutions=[1000, 2000])
    for suffix in (".mcool", ".hic"):
        shutil.copy(folder / f"a{suffix}", folder / f"b{suffix}")
    return folder


def twin_of(source):
    return str(source).replace("/a.", "/b.")


def only_result(results):
    (result,) = results.values()
    return result


def bins_drawn(function):
    def call(source, out, **given):
        return function(source, ax=Figure().add_subplot(), **given).get_xlim()[1]

    return call


def bins_of_balance(source, out, **given):
    return len(hicbalance.balance(source, **given).weights)


def bins_of_balance_together(source, out, **given):
    results = hicbalance.balance_together([source, twin_of(source)], **given)
    return len(results[1].weights)


def bins_of_balance_file(source, out, **given):
    return len(only_result(hicbalance.balance_file(source, dry_run=True, **given)).weights)


def bins_of_load(source, out, **given):
    return len(hicbalance.load(source, **given).weights)


def bins_of_check(source, out, **given):
    (uri,) = hicbalance.check(source, **given)["matrix"]
    return len(hicbalance.load(uri).weights)


def bins_of_export(source, out, **given):
    return len(hicbalance.export(source, **given))


def bins_of_report(source, out, **given):
    hicbalance.report(source, out / "page.html", **given)
    page = (out / "page.html").read_text()
    (resolution,) = set(re.findall(r"/resolutions/(\d+)", page))
    return 120_000 // int(resolution)


def bins_of_scc(source, out, **given):
    (resolution,) = set(hicbalance.scc([source, twin_of(source)], **given)["resolution"])
    return 120_000 // resolution


def bins_of_convert(source, out, **given):
    return len(only_result(hicbalance.convert(source, out / "new.mcool", **given)).weights)


def bins_of_zoomify(source, out, **given):
    results = hicbalance.zoomify(source, output=out / "new.mcool", only=True, **given)
    return len(only_result(results).weights)


def bins_of_match(source, out, **given):
    by_file = hicbalance.match([source, twin_of(source)], out, **given)
    return len(only_result(by_file[str(out / "a.mcool")]).weights)


def bins_of_cutoffs(source, out, **given):
    """The histogram leaves out the empty bins, of which the coarse matrix has none."""
    ax = plot.cutoffs(source, ax=Figure().add_subplot(), **given)
    return round(ax.patches[-1].get_data().values.sum())


def bins_of_convergence(source, out, **given):
    """Tell which matrix was drawn by its errors. A .hic file records none, so any passes there."""
    ax = plot.convergence(source, ax=Figure().add_subplot(), **given)
    drawn = list(ax.lines[0].get_ydata()) if ax.lines else []
    coarse = hicbalance.load(source, resolution=2000)
    assert drawn == pytest.approx([step.error for step in coarse.history])
    return len(coarse.weights)


# Each entry calls a function, and returns the number of bins in the matrix that it took.
CALLS = {
    "balance": bins_of_balance,
    "balance_file": bins_of_balance_file,
    "balance_together": bins_of_balance_together,
    "check": bins_of_check,
    "convert": bins_of_convert,
    "export": bins_of_export,
    "load": bins_of_load,
    "match": bins_of_match,
    "report": bins_of_report,
    "scc": bins_of_scc,
    "zoomify": bins_of_zoomify,
    "contact_map": bins_drawn(plot.contact_map),
    "convergence": bins_of_convergence,
    "coverage": bins_drawn(plot.coverage),
    "cutoffs": bins_of_cutoffs,
    "masked_bins": bins_drawn(plot.masked_bins),
    "weights": bins_drawn(plot.weights),
}
# These can coarsen the matrix that a URI names, so another resolution does not contradict it.
COARSENING = {"convert", "match", "scc", "zoomify"}
ONE_MATRIX = ["balance", "balance_together", "export", "load", *plot.__all__]
WITH_PLURAL = ["balance_file", "check", "convert", "export", "match", "report", "zoomify"]


def test_these_tests_cover_every_public_function():
    names = [name for name in hicbalance.__all__ if inspect.isfunction(getattr(hicbalance, name))]
    assert {*names, *plot.__all__} - WITHOUT_FILES == set(CALLS)


@pytest.mark.parametrize(("file", "resolution"), [("a.mcool", "2kb"), ("a.hic", 2000)])
@pytest.mark.parametrize("name", CALLS)
def test_a_resolution_is_picked_from_either_format(folder, tmp_path, name, file, resolution):
    assert CALLS[name](folder / file, tmp_path, resolution=resolution) == COARSE_BINS


@pytest.mark.parametrize("file", ["a.mcool", "a.hic"])
@pytest.mark.parametrize("name", sorted(CALLS.keys() - COARSENING))
def test_a_resolution_that_contradicts_a_uri_is_refused(folder, tmp_path, name, file):
    uri = f"{folder / file}::/resolutions/1000"
    with pytest.raises(InputError, match=r"resolution=2000 contradicts .* the resolution 1000"):
        CALLS[name](uri, tmp_path, resolution=2000)


@pytest.mark.parametrize("name", CALLS)
def test_a_resolution_must_be_one_length(folder, tmp_path, name):
    for wrong in ("1kb,2kb", "4DN", 0):
        with pytest.raises(InputError, match="resolution must be one length"):
            CALLS[name](folder / "a.mcool", tmp_path, resolution=wrong)


@pytest.mark.parametrize("name", WITH_PLURAL)
def test_the_singular_and_the_plural_exclude_each_other(folder, tmp_path, name):
    with pytest.raises(InputError, match="not both"):
        CALLS[name](folder / "a.mcool", tmp_path, resolution=2000, resolutions=[2000])


@pytest.mark.parametrize("name", ONE_MATRIX)
def test_a_file_with_several_resolutions_asks_for_the_keyword(folder, tmp_path, name):
    with pytest.raises(InputError, match="Choose one with resolution=, from 1000, 2000"):
        CALLS[name](folder / "a.hic", tmp_path)


@pytest.mark.parametrize("name", ["balance", *plot.__all__])
def test_an_array_has_no_resolution_to_pick(tmp_path, name):
    with pytest.raises(InputError, match=r"^resolution"):
        CALLS[name](np.ones((30, 30)), tmp_path, resolution=2000)


@pytest.mark.parametrize("name", ["export", "weights"])
@pytest.mark.parametrize("read", [str, cooler.Cooler, hicbalance.load])
def test_a_single_matrix_takes_only_its_own_resolution(folder, tmp_path, name, read):
    source = read(f"{folder}/a.mcool::/resolutions/2000")
    assert CALLS[name](source, tmp_path, resolution="2kb") == COARSE_BINS
    with pytest.raises(InputError, match="resolution=1000 contradicts"):
        CALLS[name](source, tmp_path, resolution="1kb")
