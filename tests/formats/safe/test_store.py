"""What a finished store leaves in the file."""

import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cooler
import h5py
import numpy as np
import pytest
from formats.safe.specimens import GROUPS, add_plain_weights, columns, contents, with_columns

from hicbalance._errors import InputError, StorageError
from hicbalance._formats.safe import store


def assert_stores(path, new):
    before = contents(path)
    store(path, new)
    assert contents(path) == with_columns(before, new)


def assert_refused(path, new, message, error=StorageError):
    image = path.read_bytes()
    with pytest.raises(error, match=message):
        store(path, new)
    assert path.read_bytes() == image


@pytest.mark.parametrize("kind", GROUPS)
def test_cooler_balances_with_the_stored_weights(specimen, kind):
    path = specimen(kind)
    new = columns(path, GROUPS[kind], 1)
    assert_stores(path, new)
    for column in new:
        matrix = cooler.Cooler(f"{path}::{column.group}").matrix
        expected = matrix(balance=False)[:] * np.outer(column.weights, column.weights)
        np.testing.assert_allclose(matrix(balance=True)[:], expected)


@pytest.mark.parametrize("form", ["cooler", "newest"])
def test_a_replacement_keeps_nothing_of_the_old_column(specimen, form):
    path = specimen("cool", form)
    assert_stores(path, columns(path, ["/"], 1, targets=True, old="x", scale=np.ones(50_000)))
    assert_stores(path, columns(path, ["/"], 2, scale=np.arange(50_000.0), mode="é"))
    assert_stores(path, columns(path, ["/"], 3, scale=1.5, mode=7, number0="text"))
    assert_stores(path, columns(path, ["/"], 4, name="other") + columns(path, ["/"], 5))


def test_the_file_keeps_its_identity_and_permissions(specimen, tmp_path):
    path = specimen()
    path.chmod(0o640)
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "soft").symlink_to(path)
    assert_stores(tmp_path / "soft", columns(path, ["/"], 1))
    assert path.samefile(tmp_path / "hard")
    assert path.stat().st_mode & 0o777 == 0o640
    assert {entry.name for entry in tmp_path.iterdir()} == {path.name, "hard", "soft"}


@pytest.mark.parametrize("link", ["soft", "hard", "dangling", "external"])
def test_a_linked_column_is_replaced_and_its_target_kept(specimen, link):
    path = specimen()
    store(path, columns(path, ["/"], 1, name="ICE"))
    with h5py.File(path, "r+") as file:
        file["bins/weight"] = {
            "soft": h5py.SoftLink("/bins/ICE"),
            "hard": file["bins/ICE"],
            "dangling": h5py.SoftLink("/bins/gone"),
            "external": h5py.ExternalLink("other.cool", "/bins/weight"),
        }[link]
    assert_stores(path, columns(path, ["/"], 2))


@pytest.mark.parametrize("link", ["soft", "hard"])
def test_one_matrix_under_two_names(specimen, link):
    path = specimen("mcool")
    group = "/resolutions/100"
    with h5py.File(path, "r+") as file:
        file["finest"] = h5py.SoftLink("resolutions/100") if link == "soft" else file[group]
    new = columns(path, [group, "/finest"], 1)
    store(path, new)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file[group]["bins/weight"], new[1].weights)


def test_a_matrix_in_another_file_is_refused(specimen, tmp_path):
    path = tmp_path / "index.mcool"
    with h5py.File(path, "w") as file:
        file["real"] = h5py.ExternalLink(str(specimen()), "/")
        file["alias"] = h5py.SoftLink("/real")
    assert_refused(path, columns(path, ["/alias"], 1), "link into .*cooler.cool")


def test_a_shared_bin_table_is_refused(specimen):
    path = specimen("scool")
    with h5py.File(path, "r+") as file:
        del file["cells/b/bins"]
        file["cells/b/bins"] = file["cells/a/bins"]
    assert_refused(path, columns(path, ["/cells/a"], 1), "not a group of that matrix alone")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "start"}, "cannot name weights"),
        ({"name": "a/b"}, "cannot name weights"),
        ({"group": "/gone"}, "no group /gone"),
        ({"group": "/cells"}, "no bin table"),
        ({"attrs": {"unstorable": None}}, "nothing was stored"),
    ],
)
def test_one_bad_column_stores_none(specimen, change, message):
    path = specimen("scool")
    good, bad = columns(path, GROUPS["scool"], 1)
    assert_refused(path, [good, replace(bad, **change)], message)


def test_pixels_are_verified_only_once_the_file_has_changed(specimen):
    def verify(file):
        assert file.driver == "sec2"
        raise InputError("the pixels changed")

    path = specimen()
    os.utime(path, (0, 0))  # Otherwise a coarse clock could hide the next write.
    new = columns(path, ["/"], 1, verify=verify)
    assert_stores(path, new)
    assert_refused(path, new, "the pixels changed", InputError)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "newest"])
def test_repeated_stores_do_not_grow_the_file(specimen, form):
    path = specimen("mcool", form)
    groups = GROUPS["mcool"]
    sizes = set()
    add_plain_weights(path, groups)
    for seed in range(12):
        for column in columns(path, groups, seed, targets=True, scale=np.full(20_000, seed)):
            store(path, [replace(column, attrs={**column.attrs, "seed": seed})])
        sizes.add(path.stat().st_size)
    assert len(sizes) == 1


def test_changing_text_costs_only_its_length(specimen):
    path = specimen()
    sizes = []
    for seed in range(50):
        store(path, columns(path, ["/"], seed))
        sizes.append(path.stat().st_size)
    assert sizes[-1] - sizes[0] <= 4096


def test_large_columns_are_not_copied_in_memory(specimen):
    path = specimen()
    (column,) = columns(path, ["/"], 1)
    tracemalloc.start()
    try:
        for value in (1.0, 2.0):
            weights = np.full(1_000_000, value)
            tracemalloc.reset_peak()
            store(path, [replace(column, weights=weights)])
            assert tracemalloc.get_traced_memory()[1] < 1.25 * weights.nbytes
            with h5py.File(path) as file:
                np.testing.assert_array_equal(file["bins/weight"], weights)
    finally:
        tracemalloc.stop()


def test_cost_does_not_depend_on_the_other_cells(specimen, monkeypatch):
    path = specimen("scool")
    real = os.pread
    reads = []
    counts = []
    monkeypatch.setattr(os, "pread", lambda *args: reads.append(args[1]) or real(*args))
    for cell in GROUPS["scool"]:
        reads.clear()
        store(path, columns(path, [cell], 1))
        counts.append(len(reads))
        with h5py.File(path, "r+") as file:
            for index in range(1000):
                file.create_group(f"{cell}{index}")
    assert counts[1] < counts[0] + 20


def test_storing_from_another_thread(specimen):
    path = specimen()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_stores, path, columns(path, ["/"], 1)).result()


@pytest.mark.slow
def test_real_files(corpus, tmp_path):
    sources = sorted(corpus.glob("*cool"))
    assert sources
    for source in sources:
        path = shutil.copyfile(source, tmp_path / "copy")
        found = contents(path)
        groups = [key.removesuffix("pixels/count") for key in found if key.endswith("pixels/count")]
        for seed in (1, 2):
            new = columns(path, groups, seed)
            store(path, new)
        assert contents(path) == with_columns(found, new), source.name
