"""Each rule that the jobs share, on every route, from the command line and from Python."""

import shutil
import warnings
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pytest
from hics import write_hic
from maps import bin_table, pixel_table, random_map, write_cool
from matplotlib.figure import Figure

import hicbalance
from hicbalance._cli.main import run

SIZES = [25, 20]
MATRIX = random_map(sum(SIZES), depth=200.0).astype(np.int32)
PROFILE = pd.DataFrame({"chrom": ["chr1", "chr2"], "start": 0, "end": 99_000})


class Route(NamedTuple):
    words: str  # The command line, or nothing if only Python has the route.
    call: object
    target: str

    @property
    def source(self):
        return (self.words or "cool a.cool").split()[1].replace("a.matrix", "a.cool")


def balance_then_store(source):
    def call(force=False, name="weight", **options):
        hicbalance.balance(source, **options).store(force=force, name=name)

    return call


def together(force=False, name="weight", **options):
    for result in hicbalance.balance_together(["a.cool", "b.cool"], **options):
        result.store(force=force, name=name)


def function(name, *arguments, **fixed):
    return lambda **options: getattr(hicbalance, name)(*arguments, **fixed, **options)


ROUTES = {
    "cool": Route("cool a.cool", function("balance_file", "a.cool"), "a.cool"),
    "copy": Route(
        "cool a.cool -o o.cool", function("balance_file", "a.cool", output="o.cool"), "o.cool"
    ),
    "group": Route("cool a.cool b.cool --shared-mask", together, "a.cool"),
    "zoomify": Route(
        "zoomify a.cool -r 1kb -o o.mcool",
        function("zoomify", "a.cool", resolutions="1kb", output="o.mcool"),
        "o.mcool",
    ),
    "hic": Route("hic a.hic", function("balance_file", "a.hic"), "a.hic"),
    "hic copy": Route(
        "hic a.hic -o o.hic", function("balance_file", "a.hic", output="o.hic"), "o.hic"
    ),
    "hic converting": Route(
        "hic a.hic -o o.mcool", function("convert", "a.hic", "o.mcool"), "o.mcool"
    ),
    "hicpro": Route(
        "hicpro a.matrix --bins a.bed -o o.cool",
        function("convert", "a.matrix", "o.cool", bins="a.bed"),
        "o.cool",
    ),
    "store": Route("", balance_then_store("a.cool"), "a.cool"),
    "store in hic": Route("hic a.hic", balance_then_store("a.hic"), "a.hic"),
}
FRONTS = [
    (name, front)
    for name in ROUTES
    for front in ("command", "python")
    if front == "python" or "store" not in name
]


class Driver:
    """Runs one route, from the command line or from Python."""

    def __init__(self, name, front, capsys):
        self.name = name
        self.route = ROUTES[name]
        self.front = front
        self._capsys = capsys
        self.in_place = not self.route.target.startswith("o.")

    def __call__(self, **options):
        """Return the error, or None."""
        if self.front == "python":
            try:
                with warnings.catch_warnings(action="ignore"):
                    self.route.call(**options)
            except hicbalance.HicBalanceError as error:
                return str(error)
            return None
        words = self.route.words.split()
        for key, value in options.items():
            if isinstance(value, pd.DataFrame):
                value.to_csv("table.tsv", sep="\t", index=False)
                value = "table.tsv"
            words.append(f"--{key.replace('_', '-')}")
            if value is not True:
                words.append(str(value))
        self._capsys.readouterr()
        code = run(words)
        errors = [line for line in self._capsys.readouterr().err.split("\n") if "error: " in line]
        assert bool(code) == bool(errors)
        return errors[0] if errors else None

    def kept(self):
        return np.isfinite(hicbalance.load(self.route.target).weights)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("a.cool", "b.cool"):
        write_cool(folder / name, MATRIX, SIZES)
    table = pixel_table(MATRIX)
    table.to_csv(folder / "a.matrix", sep="\t", header=False, index=False)
    bins = bin_table(SIZES)
    bins.assign(id=bins.index).to_csv(folder / "a.bed", sep="\t", header=False, index=False)
    i = table["bin1_id"]
    j = table["bin2_id"]
    rows = np.column_stack([i // 25, i % 25 * 1000, j // 25, j % 25 * 1000, table["count"]])
    write_hic(folder / "a.hic", rows, lengths={"chr1": 25_000, "chr2": 20_000}, resolutions=[1000])
    return folder


@pytest.fixture(params=FRONTS, ids=" from ".join)
def drive(request, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    return Driver(*request.param, capsys)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".tsv"}


def test_every_route_gives_the_same_weights(drive):
    expected = hicbalance.balance(MATRIX, bins=bin_table(SIZES), min_nnz=20).weights
    assert drive(min_nnz=20) is None
    ratios = hicbalance.load(drive.route.target).weights / expected
    np.testing.assert_array_equal(np.isnan(ratios), np.isnan(expected))
    assert np.nanmax(ratios) / np.nanmin(ratios) < 1 + 1e-6
    assert hicbalance.check(drive.route.target)["passed"].all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_iters": 0}, "not converged"),
        ({"min_nnz": 999}, "no bin"),
        ({"targets": PROFILE.assign(log2=0.5)}, "not a log ratio"),
        (
            {"targets": pd.concat(PROFILE.assign(sample=name, cn=2) for name in "ab")},
            "overlaps another one",
        ),
        ({"blacklist": PROFILE.assign(start=100_000)}, "is before the start"),
        ({"chroms": "chr9"}, "names 'chr9'"),
    ],
    ids=["unconverged", "empty", "log2", "two samples", "backwards", "unknown chromosome"],
)
def test_a_failure_changes_no_file(drive, options, cause):
    before = files()
    assert cause in drive(**options)
    assert files() == before


def test_a_map_is_not_its_own_prior(drive):
    source = drive.route.source
    hicbalance.balance_file(source, name="OLD" if source.endswith(".hic") else "old")
    before = files()
    error = drive(method="shrink", prior=source)
    if drive.name == "hicpro":  # Text holds no weights, so its prior is always another file.
        assert error is None
    else:
        assert "is its own" in error
        assert files() == before


def test_a_rerun_changes_no_byte_and_other_settings_need_force(drive):
    assert drive() is None
    before = files()
    kept = drive.kept().sum()
    assert (drive() is None) == drive.in_place
    assert "force" in drive(min_percentile=20)
    assert files() == before
    assert drive(min_percentile=20, force=True) is None
    assert drive.kept().sum() < kept


def test_usable_weights_are_not_replaced_by_none(drive):
    assert drive() is None
    before = files()
    assert "no bin" in drive(min_nnz=999, force=True)
    assert files() == before


@pytest.mark.parametrize("drive", [f for f in FRONTS if "copy" in f[0]], indirect=True)
def test_a_copy_gets_the_new_weights_whatever_the_input_has(drive):
    hicbalance.balance_file(drive.route.source, min_percentile=20)
    before = files()
    old = hicbalance.load(drive.route.source).kept
    assert drive() is None
    assert drive.kept().sum() > old
    assert files().items() >= before.items()


@pytest.mark.parametrize(
    "drive", [f for f in FRONTS if "store" not in f[0] and f != ("group", "python")], indirect=True
)
@pytest.mark.parametrize("policy", ["discard", "store_nan", "store_final"])
def test_every_route_follows_the_convergence_policy(drive, policy):
    assert drive(max_iters=1, convergence_policy=policy) is None
    if policy == "discard":
        assert list(hicbalance.check(drive.route.target)["state"]) == ["missing"]
    else:
        assert drive.kept().any() == (policy == "store_final")


@pytest.mark.parametrize("name", ["zoomify", "hic converting", "hicpro"])
def test_every_source_takes_progressions_and_can_go_unbalanced(name, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    monkeypatch.setattr("hicbalance._balance.zoom.HIGLASS_TILE_BINS", 10)
    words = ROUTES[name].words.replace("o.cool", "o.mcool").split()
    assert run([*words, "-r", "B", "--no-balance"]) == 0
    checked = hicbalance.check("o.mcool")
    assert [uri.rpartition("/")[2] for uri in checked["matrix"]] == ["1000", "2000", "4000"]
    assert set(checked["state"]) == {"missing"}
    assert run([*words, "--no-balance", "--cis-only", "--force"]) == 2


def test_another_tools_column_with_a_method_is_drawn(inputs, tmp_path):
    path = shutil.copy(inputs / "a.cool", tmp_path)
    with h5py.File(path, "r+") as file:
        file.create_dataset("bins/weight", data=np.arange(1.0, 46)).attrs["method"] = "ice"
    ax = hicbalance.plot.weights(hicbalance.load(path), ax=Figure().add_subplot())
    assert list(ax.lines[0].get_ydata()) == list(range(1, 46))


def test_a_result_is_stored_under_the_names_that_suit_its_method(inputs, tmp_path):
    path = shutil.copy(inputs / "a.hic", tmp_path)
    coverage = hicbalance.balance(path, method="vc", cis_only=True)
    balanced = hicbalance.balance(path, cis_only=True)
    with pytest.raises(hicbalance.InputError, match="KR stands for balanced rows"):
        coverage.store(name="KR")
    with pytest.raises(hicbalance.InputError, match="VC stands for coverage"):
        balanced.store(name="VC")
    coverage.store(name="VC")
    ratios = hicbalance.load(path, name="VC").weights[:25] / coverage.weights[:25]
    assert np.nanmax(ratios) == pytest.approx(np.nanmin(ratios), rel=1e-6)


def test_a_result_is_not_stored_over_other_chromosome_borders(tmp_path):
    path = tmp_path / "a.cool"
    result = hicbalance.balance(write_cool(path, MATRIX, SIZES), cis_only=True)
    path.unlink()
    write_cool(path, MATRIX, SIZES[::-1])
    with pytest.raises(hicbalance.HicBalanceError, match="changed while"):
        result.store()
