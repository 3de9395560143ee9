"""From what a user types to a matrix, or to a message that says what the file is."""

import bz2
import gzip
import io
import lzma
import re
import shlex
import tarfile
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, pixel_table, random_map, row_sums, stored, write_cool

import hicbalance
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.container import binsize_of, find_coolers

MATRIX = random_map(60)
PAIRS = b"## pairs format v1.0\n.\tchr1\t1\tchr1\t9\t+\t-\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tarred():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.cool"))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.cool", b"HIC\0\x09", "`hicbalance hic a.cool`, with `-o out.mcool`"),
        ("a b.cool.gz", gzip.compress(b"\x89HDF\r\n"), "gunzip -c < 'a b.cool.gz' > out.cool"),
        ("a.hic.gz", gzip.compress(b"HIC\0"), "> out.hic"),
        ("a.txt", PAIRS, "hicbalance convert a.txt -o out.mcool"),
        ("{a}.gz", gzip.compress(PAIRS), "'{a}.gz' -o out.mcool"),
        ("a.allValidPairs", b"r\tchr1\t1\t+\tchr1\t9\t-\n", "hicbalance convert"),
        ("a.txt", b"1\t1\t5\n", "hicbalance hicpro a.txt --bins"),
        ("a.matrix.gz", gzip.compress(b"1 1 5\n"), "hicbalance hicpro"),
        ("a.bam", gzip.compress(b"BAM\x01"), "alignments"),
        ("a.cool", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.cool", b"\n<!DOCTYPE html>", "web page"),
        ("a.cool.bz2", bz2.compress(b"x"), "bunzip2"),
        ("a.cool.xz", lzma.compress(b"x"), "unxz"),
        ("a.tgz", gzip.compress(tarred()), "tar -xf"),
        ("a.npz", b"PK\x03\x04", "NumPy"),
        ("a.cool.gz", b"\x1f\x8b\x08 cut short", "not an HDF5 file"),
        ("a.h5", ["matrix", "intervals"], "hicConvertFormat -m a.h5 --inputFormat h5"),
        ("a.hic", ["meta_information", "regions", "edges"], "fanc to-cooler"),
        ("a.h5", ["matrix"], "not a cooler file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(folder, cli, name, content, advice):
    if isinstance(content, bytes):
        Path(name).write_bytes(content)
    else:
        with h5py.File(name, "w") as file:
            for group in content:
                file.create_group(group)
    ran = cli("cool", name)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert ran.errors[0].startswith(f"error: {name}: ")
    assert advice in ran.errors[0]


def test_the_advice_for_pairs_makes_a_cooler(folder, cli):
    Path("a.pairs").write_bytes(PAIRS.replace(b"\n", b"\n#chromsize: chr1 10\n", 1))
    command = re.search("`hicbalance (.*)`", cli("cool", "a.pairs").err)[1]
    assert cli(*shlex.split(command), "-r", 5, "--no-balance").code == 0
    assert cooler.Cooler("out.mcool::resolutions/5").pixels()[:].to_numpy().tolist() == [[0, 1, 1]]


def test_values_under_another_name_than_count(folder, cli):
    pixels = pixel_table(MATRIX).rename(columns={"count": "signal"})
    cooler.create_cooler("a.cool", bin_table([60]), pixels, columns=["signal"])
    (error,) = cli("cool", "a.cool").errors
    assert "no column 'count', only 'signal'" in error
    assert "half written" not in error
    with h5py.File("a.cool", "r+") as file:
        exec(re.search("`(.*)`", error)[1], {"file": file})
    assert cli("cool", "a.cool").code == 0
    np.testing.assert_allclose(row_sums(MATRIX, stored("a.cool")[0]), 1, rtol=1e-8)


def test_a_matrix_without_counts_beside_others_is_skipped_with_the_reason(folder, cli):
    for group in "ab":
        write_cool(f"a.cool::/{group}", MATRIX)
    with h5py.File("a.cool", "r+") as file:
        file.move("b/pixels/count", "b/pixels/signal")
    for command in ("cool", "check"):
        code, out, err = cli(command, "a.cool")
        assert code == 0
        assert "only 'signal'" in out + err
        assert "half written" not in out + err


def test_resolutions_with_variable_bins_are_chosen_by_name(folder, cli):
    edges = np.arange(61) ** 2
    bins = pd.DataFrame({"chrom": "a", "start": edges[:-1], "end": edges[1:]})
    cooler.zoomify_cooler(write_cool("a.cool", MATRIX, bins=bins), "a.mcool", [2, 4], 10**6)
    write_cool("a.mcool::/resolutions/32", MATRIX[:2, :2])
    assert cli("cool", "a.mcool", "-r", 2).code == 0
    with h5py.File("a.mcool") as file:
        assert [k for k, level in file["resolutions"].items() if "weight" in level["bins"]] == ["2"]
    # Two bins fit one size, which cooler then records.
    assert [entry.group for entry in find_coolers(Address(Path("a.mcool")), [32])] == [
        "/resolutions/32"
    ]
    assert "It has 1, 2, 4, 32." in cli("cool", "a.mcool", "-r", 3).err


@pytest.mark.parametrize(
    ("stored", "size"),
    [
        *[(value, 1000) for value in (1000, 1000.0, "1000", np.bytes_("1000"), [1000], [1e3])],
        *[(value, None) for value in ("null", 0, -1, 2.5, np.nan)],
    ],
)
def test_a_bin_size_of_any_type(stored, size):
    with h5py.File(io.BytesIO(), "w") as file:
        file.attrs["bin-size"] = stored
        assert binsize_of(file) == size


@pytest.mark.parametrize("group", ["", "::/g"])
@pytest.mark.parametrize("name", ["a::x/y.cool", "a::b.cool", "./~m.cool", "~m.cool", "./~/m.cool"])
@pytest.mark.slow
def test_paths_that_look_like_something_else(folder, cli, name, group):
    write_cool(f"plain.cool{group}", MATRIX)
    Path(name).parent.mkdir(exist_ok=True)
    Path("plain.cool").rename(name)
    assert cli("cool", name + group).code == 0
    assert cli("check", name + group).code == 0
    assert cli("export", name + group).code == 0
    Path(name).rename("plain.cool")
    np.testing.assert_allclose(row_sums(MATRIX, stored(f"plain.cool{group}")[0]), 1, rtol=1e-8)


def test_a_missing_file_is_named_in_full(folder, cli):
    Path("a::x").mkdir()
    assert cli("cool", "a::x/y.cool::/g").errors == ["error: a::x/y.cool: no such file."]
    assert cli("cool", "y.cool::/g").errors == ["error: y.cool: no such file."]


def test_a_tilde_still_means_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    write_cool("a.cool", MATRIX)
    assert hicbalance.balance("~/a.cool").status == "converged"


def test_an_error_names_the_file_even_if_the_message_begins_with_the_same_word(folder, cli):
    write_cool("no", MATRIX)
    assert cli("cool", "no", "-r", 5).errors[0].startswith("error: no: no matrix has")
