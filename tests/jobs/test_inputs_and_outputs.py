"""What the jobs that make files take, keep, refuse and leave alone."""

import json
import os
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance import HicBalanceError, HicBalanceWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [50, 30]
MATRIX = random_map(80, depth=100)
PAIRS = "## pairs format v1.0\n#chromsize: a 9000\nr\ta\t5\ta\t7000\t+\t-\n"


@pytest.fixture(autouse=True)
def _two_maps_and_a_pairs_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cool("a.cool", MATRIX, SIZES)
    write_cool("b.cool", random_map(80, depth=100, seed=5), SIZES)
    Path("a.pairs").write_text(PAIRS)


def dense(path):
    return cooler.Cooler(path).matrix(balance=False)[:]


def write_hicpro():
    clr = cooler.Cooler("a.cool")
    clr.bins()[:].assign(id=range(80)).to_csv("a.bed", sep="\t", header=False, index=False)
    clr.pixels()[:].to_csv("a.matrix", sep="\t", header=False, index=False)


@pytest.mark.parametrize(
    "words", ["cool a.cool --report", "convert a.cool -o c.cool --json", "report a.cool -o"]
)
def test_a_page_or_summary_replaces_no_data(cli, words):
    (error,) = cli(*words.split(), "a.pairs").errors
    assert "is no page or summary" in error
    assert Path("a.pairs").read_text() == PAIRS


@pytest.mark.parametrize(("name", "old"), [("s", ""), ("s", '{"a": 1}'), ("s.json", "cut")])
def test_an_earlier_summary_is_replaced(cli, name, old):
    Path(name).write_text(old)
    assert cli("cool", "a.cool", "--json", name).code == 0
    assert json.loads(Path(name).read_text())["errors"] == []


@pytest.mark.parametrize(
    "inputs",
    [
        "a.cool a.cool::/",
        "a.cool hard.cool",
        "a.pairs hard.pairs",
        "a.mcool a.mcool::/resolutions/2000",
    ],
)
def test_an_input_that_is_named_twice_is_refused(cli, inputs):
    hicbalance.zoomify("a.cool", resolutions=2000, balance=False)
    for kind in ("cool", "pairs"):
        os.link(f"a.{kind}", f"hard.{kind}")
    (error,) = cli("convert", *inputs.split(), "-r", "2000", "-o", "c.cool").errors
    assert "named twice" in error


@pytest.mark.parametrize("job", [hicbalance.convert, hicbalance.match])
def test_columns_that_a_sum_or_a_match_has_no_place_for_are_named(job):
    with h5py.File("a.cool", "r+") as file:
        file["bins/gc"] = np.ones(80)
        file["pixels/extra"] = file["pixels/count"][:]
    with pytest.warns(HicBalanceWarning, match="a.cool: not carried over: bins/gc, pixels/extra"):
        job(["a.cool", "b.cool"], "out")


def test_a_sum_keeps_only_the_attributes_that_its_inputs_share():
    for name in "ab":
        with h5py.File(f"{name}.cool", "r+") as file:
            file.attrs.update({"metadata": json.dumps({"lane": name}), "enzyme": "DpnII"})
    hicbalance.convert(["a.cool", "b.cool"], "c.cool")
    info = cooler.Cooler("c.cool").info
    assert info["enzyme"] == "DpnII"
    assert info.get("metadata", {}) == {}


def test_hicpros_matrix_is_summed_with_a_cooler():
    write_hicpro()
    hicbalance.convert(["a.matrix", "b.cool"], "c.cool", bins="a.bed")
    np.testing.assert_array_equal(dense("c.cool"), dense("a.cool") + dense("b.cool"))


@pytest.mark.parametrize("form", ["expected", "juicer"])
def test_a_result_is_not_exported_with_other_pixels(form):
    result = hicbalance.balance("a.cool")
    hicbalance.export(result, "before", format=form)
    result.store()
    hicbalance.export(result, "after", format=form)
    assert Path("before").read_text() == Path("after").read_text()
    shutil.copyfile("b.cool", "a.cool")
    with pytest.raises(InputError, match="no longer fits"):
        hicbalance.export(result, "stale", format=form)


def test_the_summary_and_the_page_may_lie_in_the_folder_of_a_match(cli):
    assert cli("match", "a.cool", "b.cool", "-o", "new", "--json", "new/s.json").code == 0
    assert {path.name for path in Path("new").iterdir()} == {"a.mcool", "b.mcool", "s.json"}


@pytest.mark.hictkpy
def test_a_long_last_bin_goes_to_a_hic_file_whose_bins_hold_it():
    import hictkpy

    with h5py.File("a.cool", "r+") as file:
        file["bins/end"][-1] = file["chroms/length"][-1] = 31_500
    with pytest.raises(InputError, match="needs bins of one size"):
        hicbalance.convert("a.cool", "a.hic", resolutions=5000)
    hicbalance.convert("a.cool", ["a.hic", "c.cool"], resolutions=4000)
    np.testing.assert_array_equal(hictkpy.File("a.hic", 4000).fetch().to_numpy(), dense("c.cool"))


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("out_JBAT.hic.part", b"HIC"),
        ("out.mcool.HIC.1.tmp", b"HIC"),
        ("out.hic.mcool.part", b"\x89HDF"),
        ("out.hic.h5", b"\x89HDF"),
        ("out.multires.cool", b"\x89HDF"),
    ],
)
def test_an_output_is_what_its_last_known_suffix_says(cli, name, start):
    assert cli("zoomify", "a.cool", "-r", 2000, "-o", name).code == 0
    assert Path(name).read_bytes().startswith(start)
    assert len(hicbalance.check(name)) == 2
    copy = f"copy.{name}"
    hicbalance.balance_file(name, output=copy)
    assert Path(copy).read_bytes().startswith(start)


def test_coolers_and_results_are_taken_as_the_functions_give_them():
    hicbalance.convert("a.cool", "c.cool", resolutions=2000)
    results = hicbalance.zoomify("a.cool", resolutions=2000, base_uris=[cooler.Cooler("c.cool")])
    hicbalance.report(results, "page.html")
    assert "Both matrices are balanced" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hicbalance.convert("a.pairs", "c.cool", chromsizes=5), "must be a path"),
        (lambda: hicbalance.convert("a.matrix", "c.cool", bins=pd.DataFrame()), "must be a path"),
        (lambda: hicbalance.convert("a.cool", "c.cool", bins="a.bed"), "no input is one"),
        (lambda: hicbalance.convert("a.pairs::/x", "c.mcool"), "has no ::GROUP"),
        (lambda: hicbalance.convert("a.cool", "c.hic.gz"), r"would be no \.gz file"),
        (lambda: hicbalance.convert("a.cool", "c.hic.gz.part"), r"would be no \.gz file"),
        (lambda: hicbalance.balance_file("a.cool", output="c.hic.part"), "copy of a whole .cool"),
        (lambda: hicbalance.balance_file("a.cool", output="c.pairs"), r"would be no \.pairs file"),
        (lambda: hicbalance.convert("a.matrix", "c", bins="a.bed", iced="c"), "different files"),
        (
            lambda: hicbalance.convert(["a.matrix", "b.cool"], "c", bins="a.bed", iced="i"),
            "not for a sum",
        ),
        (lambda: hicbalance.match(["a.cool", "b.cool"], ["x", "y"]), "one folder"),
        (lambda: hicbalance.export("a.cool", "c", format="expected", view=[()]), "a BED file"),
        (lambda: hicbalance.export(hicbalance.balance(MATRIX), "c"), "with bins="),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause_and_writes_nothing(call, message):
    write_hicpro()
    before = set(Path().iterdir())
    with pytest.raises(HicBalanceError, match=message):
        call()
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("export a.cool -f -o b.cool", "is a map"),
        ("convert a.cool -o c.hic --name VC", "Add --method vc,"),
        ("hic a.hic --name gw_vc_sqrt", "Add --method vc-sqrt"),
        ("hic a.hic --fill --method vc", "KR stands for balanced rows"),
        ("hic a.hic --fill --name VC --min-count 200", "Drop --min-count"),
        ("hic a.hic --fill --preset cooler", "Drop --preset"),
    ],
)
def test_nothing_is_stored_under_a_name_that_means_something_else(cli, words, message):
    hicbalance.convert("a.cool", "a.hic", balance=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (error,) = cli(*words.split()).errors
    assert message in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["weight", "MINE", "KR"])
@pytest.mark.parametrize("sizes", [SIZES, [20, *[1] * 60]], ids=["whole", "draft"])
def test_the_defaults_shrunk_vectors_pass_check_under_any_name(cli, name, sizes):
    upper = np.triu(np.random.default_rng(0).poisson(0.1 + 2 * np.eye(80)))
    write_cool("c.cool", upper + np.triu(upper, 1).T, sizes)
    (result,) = hicbalance.convert("c.cool", "c.hic", name=name).values()
    assert result.stats["method"] == "shrink"
    assert hicbalance.check("c.hic", name=name)["detail"][0].count("shrink") == 1


@pytest.mark.parametrize("name", ["bg2", "bedpe", "juicer-long", "validpairs"])
def test_a_format_that_the_titles_contradict_is_refused(cli, name):
    pairs = Path(__file__).parents[2] / "test_data" / "sample.pairs.gz"
    ran = cli("convert", pairs, "--format", name, "-r", "100kb", "-o", "refused.cool")
    assert ran.code
    assert "titles that name other columns" in ran.errors[0]
