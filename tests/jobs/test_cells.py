"""Single cells: from their pairs files to an .scool, and from there to a sum."""

import json
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest

import hicbalance
from hicbalance._contacts import merging
from hicbalance._formats.cooler import cells as writing
from hicbalance._formats.pairs.source import MAX_STRAY_ROWS
from hicbalance._progress import MAX_LISTED, MAX_NAMED, MAX_REPEATS, Bars, counted

LENGTHS = {"chr1": 30_000, "chr2": 19_500}
BINS = 50
HEADER = "## pairs format v1.0\n#chromsize: chr1 30000\n#chromsize: chr2 19500\n"
MANY = MAX_LISTED + 2


def write_cell(path, seed, contacts=300):
    """Write a pairs file, and return the upper triangle of its map at 1 kb."""
    ends = np.sort(np.random.default_rng(seed).integers(0, 49_500, (contacts, 2)))
    places = [f"chr1\t{x + 1}" if x < 30_000 else f"chr2\t{x - 29_999}" for x in ends.ravel()]
    rows = [f".\t{a}\t{b}\t+\t-\n" for a, b in zip(places[::2], places[1::2], strict=True)]
    Path(path).write_text(HEADER + "".join(rows))
    matrix = np.zeros((BINS, BINS), int)
    np.add.at(matrix, tuple(ends.T // 1000), 1)
    return matrix


def upper(uri):
    return np.triu(cooler.Cooler(str(uri)).matrix(balance=False)[:])


def pairs_files():
    return sorted(map(str, Path().glob("*.pairs")))


def weights(uri):
    return cooler.Cooler(uri).bins()["weight"][:].to_numpy()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def maps():
    return {f"c{k}": write_cell(f"c{k}.pairs", k) for k in range(3)}


@pytest.fixture
def scool(maps):
    hicbalance.convert(pairs_files(), "a.scool", resolutions=1000, balance=False)
    return "a.scool"


def test_each_cell_is_what_it_would_be_alone(maps, cli):
    assert (
        cli("convert", *pairs_files(), "-o", "a.scool", "-r", 1000, "--assembly", "toy").code == 0
    )
    assert cooler.fileops.is_scool_file("a.scool")
    assert cooler.fileops.list_scool_cells("a.scool") == [f"/cells/{name}" for name in maps]
    for name, matrix in maps.items():
        hicbalance.convert(f"{name}.pairs", f"{name}.cool", resolutions=1000)
        cell = cooler.Cooler(f"a.scool::/cells/{name}")
        alone = cooler.Cooler(f"{name}.cool")
        np.testing.assert_array_equal(upper(cell.uri), matrix)
        assert cell.pixels()[:].equals(alone.pixels()[:])
        np.testing.assert_array_equal(cell.matrix()[:], alone.matrix()[:])
        assert cell.info["genome-assembly"] == "toy"
    with h5py.File("a.scool") as file:
        assert file["cells/c2/bins/start"] == file["bins/start"]
        assert set(file) == {"bins", "chroms", "cells"}
        assert file.attrs["ncells"] == 3
    assert cli("check", "a.scool").code == 0


def test_cells_of_several_chunks_are_whole(monkeypatch):
    monkeypatch.setattr(writing, "CHUNK_VALUES", 16)
    maps = {"big": write_cell("big.pairs", 0), "small": write_cell("small.pairs", 1, 5)}
    hicbalance.convert(pairs_files(), "a.scool", resolutions=1000, balance=False)
    for name, matrix in maps.items():
        np.testing.assert_array_equal(upper(f"a.scool::/cells/{name}"), matrix)


@pytest.mark.parametrize("option", [{"prior": "pooled"}, {"pooled": True}, {"shared_mask": True}])
@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
def test_an_empty_cell_changes_no_weights_of_a_group(scool, option):
    hicbalance.balance_file(scool, **option)
    Path("none.pairs").touch()
    with pytest.warns(hicbalance.HicBalanceWarning, match="cells/none: has no contacts"):
        results = hicbalance.convert(pairs_files(), "b.scool", resolutions=1000, **option)
    assert [result.status for result in results.values()] == ["converged"] * 3 + ["empty"]
    np.testing.assert_array_equal(weights("b.scool::/cells/c1"), weights("a.scool::/cells/c1"))
    assert np.isnan(weights("b.scool::/cells/none")).all()


@pytest.mark.hictkpy
def test_hictkpy_reads_every_cell(maps, cli):
    import hictkpy

    Path("none.pairs").touch()
    assert cli("convert", *pairs_files(), "-o", "a.scool", "-r", 1000).code == 0
    file = hictkpy.cooler.SingleCellFile("a.scool")
    assert sorted(file.cells()) == [*maps, "none"]
    assert file["none"].fetch().sum() == 0
    for name, matrix in maps.items():
        assert file[name].fetch("chr1").sum() == matrix[:30, :30].sum()
        balanced = cooler.Cooler(f"a.scool::/cells/{name}").matrix()[:]
        np.testing.assert_allclose(file[name].fetch(normalization="weight").to_numpy(), balanced)


def test_the_sum_of_the_cells_is_the_sum_of_the_pairs_files(maps, scool, monkeypatch, cli):
    monkeypatch.setattr(merging, "TABLES_PER_MERGE", 2)
    assert cli("convert", scool, "-o", "bulk.cool").code == 0
    assert cli("convert", *pairs_files(), "-o", "lists.cool", "-r", 1000).code == 0
    for path in ("bulk.cool", "lists.cool"):
        np.testing.assert_array_equal(upper(path), sum(maps.values()))
        assert cooler.Cooler(path).pixels().dtypes["count"] == np.int32


def test_the_cells_of_coolers_own_file_are_summed(maps, scool):
    cells = {name: cooler.Cooler(f"{scool}::/cells/{name}") for name in maps}
    pixels = {name: cell.pixels()[:] for name, cell in cells.items()}
    cooler.create_scool("theirs.scool", cells["c0"].bins()[:], pixels)
    hicbalance.convert("theirs.scool", "bulk.cool", balance=False, cells=np.array(["c0", "c1"]))
    np.testing.assert_array_equal(upper("bulk.cool"), maps["c0"] + maps["c1"])


@pytest.mark.parametrize(
    "text",
    ["c0\nc2", '\ufeff"cell"\r\n"c2"\r\n\r\n"c0"\r\n', "# T cells\n/cells/c0\n c2 \nc0\n"],
)
def test_a_file_chooses_cells(maps, scool, cli, text):
    Path("cluster.txt").write_bytes(text.encode())
    assert cli("convert", scool, "--cells", "cluster.txt", "-o", "bulk.cool").code == 0
    np.testing.assert_array_equal(upper("bulk.cool"), maps["c0"] + maps["c2"])


def test_chosen_cells_are_coarsened(maps, scool):
    results = hicbalance.convert(scool, "b.scool", resolutions=2000, cells=["c1", "c2"])
    assert list(results) == ["/cells/c1", "/cells/c2"]
    assert cooler.fileops.list_scool_cells("b.scool") == ["/cells/c1", "/cells/c2"]
    hicbalance.convert("c2.pairs", "alone.cool", resolutions=2000, balance=False)
    np.testing.assert_array_equal(upper("b.scool::/cells/c2"), upper("alone.cool"))
    metadata = cooler.Cooler("b.scool::/cells/c2").info["metadata"]
    assert metadata["inputs"][0]["input"] == "c2.pairs"


def test_pairs_files_of_one_name_go_by_their_folders():
    for k, folder in enumerate(("A1", "é2")):
        Path(folder).mkdir()
        write_cell(f"{folder}/contacts.pairs", k)
    results = hicbalance.convert(sorted(Path().glob("*/*.pairs")), "a.scool", resolutions=1000)
    assert list(results) == ["/cells/A1", "/cells/é2"]


STRAY = ".\tchrUn\t5\tchrUn\t9\t+\t-\n"


@pytest.mark.parametrize(
    "text", ["", HEADER, HEADER + ".\t!\t0\t!\t0\t-\t-\n", HEADER + STRAY * MAX_STRAY_ROWS]
)
def test_a_pairs_file_without_contacts_is_named_and_stops_nothing(maps, cli, text):
    Path("a.pairs").write_text(text)
    for output in ("a.scool", "bulk.cool"):
        ran = cli("convert", *pairs_files(), "-o", output, "-r", 1000, "--no-balance")
        assert ran.code == 0
        assert "warning: a." in ran.err
    assert not upper("a.scool::/cells/a").any()
    np.testing.assert_array_equal(upper("bulk.cool"), sum(maps.values()))
    Path("b.pairs").write_text(text)
    for output in ("b.scool", "b.cool"):
        assert cli("convert", "a.pairs", "b.pairs", "-o", output, "-r", 1000).code == 1
        assert not Path(output).exists()


@pytest.mark.parametrize("text", [HEADER + STRAY * (MAX_STRAY_ROWS + 1), "Killed\nat line 5\n"])
def test_a_wrong_pairs_file_is_not_taken_for_an_empty_cell(maps, cli, text):
    Path("z.pairs").write_text(text)
    ran = cli("convert", *pairs_files(), "-o", "a.scool", "-r", 1000)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "z.pairs" in ran.errors[0]
    assert not list(Path().glob("*.scool"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("convert c0.pairs c1.pairs -o b.scool", "holds one resolution"),
        ("convert a.scool -o b.scool -o b.cool", "only output"),
        ("convert a.scool c0.pairs -o b.scool", "would be the cell 'c0'"),
        ("convert pixels.pairs -o b.scool -r 1000", "cannot be named 'pixels'"),
        ("convert c0.pairs -o b.scool -r 1000 --pooled", "two or more cells"),
        ("convert a.scool -o b.cool --prior pooled", "unless its output is an .scool"),
        ("convert a.scool -o b.cool --cells table.csv", "no cell is named 'c0,T', 'c1,B'"),
        ("convert a.scool -o b.cool --cells none.txt", "names no cell"),
        ("convert a.scool -o a.scool -f", "input"),
        ("match a.scool c0.pairs -o b -r 1000", "holds several cells"),
        ("zoomify a.scool -o b.scool", "cannot be zoomified"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(scool, cli, line, cause):
    Path("table.csv").write_text("c0,T\nc1,B\n")
    Path("none.txt").write_text("cell\n")
    write_cell("pixels.pairs", 0)
    before = set(Path().iterdir())
    ran = cli(*line.split())
    assert ran.code
    assert cause in ran.errors[0]
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("flags", [["--prior", "pooled"], ["--no-balance"]])
def test_many_cells_get_a_summary_and_each_its_figures(cli, flags):
    maps = {f"c{k}": write_cell(f"c{k}.pairs", k, 200 + k) for k in range(MANY)}
    for name in "wxyz":
        Path(f"{name}.pairs").touch()
    ran = cli("convert", *pairs_files(), "-o", "a.scool", "-r", 1000, "--json", "a.json", *flags)
    assert ran.code == 0
    assert "warning: 4 cells (w, x, y, z): has no contacts.\n" in ran.err
    assert f"a.scool: {MANY + 4} cells" in ran.out
    assert f"{MANY} files" in ran.out
    assert "/cells/" not in ran.out + ran.err
    entries = {each["group"]: each for each in json.loads(Path("a.json").read_text())["matrices"]}
    assert entries["/cells/x"]["warnings"] == ["has no contacts."]
    for name, matrix in maps.items():
        library = entries[f"/cells/{name}"]["library"]
        assert library["contacts"] == matrix.sum()
        assert library["cis_share"] == pytest.approx(1 - matrix[:30, 30:].sum() / matrix.sum())
    assert "a.scool::/cells/c13 " in cli("cool", "a.scool", "--dry-run", "-v").out


@pytest.mark.slow
def test_the_report_has_the_figures_of_cells_beyond_its_table(maps, scool, monkeypatch, cli):
    monkeypatch.setattr("hicbalance._report.libraries.MOST_LISTED", 2)
    assert cli("report", scool, "-o", "a.html").code == 0
    for name, matrix in maps.items():
        line = f"{name}\t300\t{1 - matrix[:30, 30:].sum() / 300:.4f}"
        assert line in Path("a.html").read_text()


def test_a_store_through_a_copy_spares_later_cells_another_reading(scool, monkeypatch):
    monkeypatch.setattr("hicbalance._jobs.stores.cooler_store.BATCH_BINS", 0)
    monkeypatch.setattr("hicbalance._formats.safe.hdf5.storing.can_tear", lambda *_: True)
    monkeypatch.delattr("hicbalance._formats.cooler.tables.PixelTable.matches")
    results = hicbalance.balance_file(scool, prior="pooled")
    np.testing.assert_array_equal(weights(f"{scool}::/cells/c2"), results["/cells/c2"].weights)


def test_cells_that_wait_on_disk_get_the_weights_of_those_read_twice(scool, monkeypatch):
    cached = hicbalance.balance_file(scool, prior="pooled")
    monkeypatch.setattr("hicbalance._jobs.pixel_cache.MAX_CACHED_PIXELS", 0)
    for group, result in hicbalance.balance_file(scool, prior="pooled", name="other").items():
        np.testing.assert_array_equal(result.weights, cached[group].weights)


def test_warnings_are_counted_by_their_kind():
    absent = [f"a::/cells/{k}: masked as absent: chr{k}." for k in range(MAX_NAMED + 2)]
    rare = [f"a::/cells/{k}: has no contacts." for k in range(MAX_REPEATS)]
    assert list(counted(["a: its own.", *absent, *rare])) == [
        "a: its own.",
        "12 cells (0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more), as in the first: "
        "masked as absent: chr0.",
        *rare,
    ]


def test_many_cells_share_one_bar(capsys):
    bars = Bars(shown=True)
    for _ in bars.each("pooling", range(MANY)):
        bars.stage("reading", 5)
        bars.advance(5)
    drawn = capsys.readouterr().err
    assert f"0/{MANY}" in drawn
    assert "reading" not in drawn


def test_no_link_to_a_cell_lies_across_two_sectors(scool):
    """Such a cell could get its weights only by way of a copy of the whole file."""
    data = Path(scool).read_bytes()
    nodes = [at for at in range(len(data)) if data.startswith(b"SNOD", at)]
    assert nodes
    assert not any(at % 8 for at in nodes)


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
def test_real_cells_sum_to_what_cooler_reads(corpus):
    path = corpus / "mouse_sc_20cells_1mb.scool"
    hicbalance.convert(path, "bulk.cool", balance=False)
    cells = cooler.fileops.list_scool_cells(str(path))
    total = sum(cooler.Cooler(f"{path}::{cell}").pixels()["count"][:].sum() for cell in cells)
    assert cooler.Cooler("bulk.cool").info["sum"] == total
