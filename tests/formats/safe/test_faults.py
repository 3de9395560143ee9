"""A store that is stopped anywhere leaves a whole file."""

import errno
import gc
import itertools
import os
import resource
import signal

import h5py
import numpy as np
import pytest
from formats.safe.specimens import (
    GROUPS,
    SECTOR,
    add_plain_weights,
    assert_whole,
    columns,
    contents,
    pad_to,
    straddling,
)

from hicbalance._errors import StorageError
from hicbalance._formats.safe import store
from hicbalance._formats.safe.hdf5.overlay import Overlay

HISTORIES = ["first", "over cooler's", "over ours"]
CASES = list(itertools.product(GROUPS, ["cooler", "newest"], HISTORIES))


def prepare(path, groups, history):
    if history == "over cooler's":
        add_plain_weights(path, groups)
    elif history == "over ours":
        store(path, columns(path, groups, 1, targets=True))
    return path.read_bytes(), contents(path), columns(path, groups, 2)


def intercept(patch, before):
    """Call `before(name, descriptor, ...)` ahead of each call that changes the disk."""

    def wrap(name, real):
        def call(*args):
            before(name, *args)
            return real(*args)

        patch.setattr(os, name, call)

    wrap("pwrite", os.pwrite)
    wrap("ftruncate", os.ftruncate)
    # A real sync would change nothing that a test can see, and would only take time.
    wrap("fsync", lambda descriptor: None)


def record(path, new):
    """Store, and return the writes between one sync and the next."""
    stages = [[]]

    def note(name, descriptor, *args):
        if name == "fsync":
            stages.append([])
        elif name == "pwrite":
            stages[-1].append((args[1], bytes(args[0])))

    with pytest.MonkeyPatch.context() as patch:
        intercept(patch, note)
        store(path, new)
    return stages[:-1]


def store_failing_from(path, new, index):
    """Fail one call and all after it, so that no cleaning up works either, as after SIGKILL."""
    count = itertools.count()

    def fail(*_):
        if next(count) >= index:
            raise OSError(errno.EDQUOT, "quota")

    with pytest.MonkeyPatch.context() as patch:
        intercept(patch, fail)
        with pytest.raises(StorageError, match="quota exceeded") as caught:
            store(path, new)
    assert "\n" not in str(caught.value)


def replay(path, image, writes):
    with path.open("wb") as file:
        file.write(image)
        for offset, data in writes:
            file.seek(offset)
            file.write(data)


def sectors(offset, data):
    cuts = sorted({0, *range(-offset % SECTOR, len(data), SECTOR), len(data)})
    return [(offset + a, data[a:b]) for a, b in itertools.pairwise(cuts)]


def assert_whole_after_power_cuts(path, new, tries):
    """Of the writes since the last sync, any sectors may have reached the disk.

    Each write is torn at every boundary, keeping either side, and then sectors are drawn at random.
    Return whether the store was made in place.
    """
    image = path.read_bytes()
    before = contents(path)
    rng = np.random.default_rng(0)
    with path.open("rb") as original:
        stages = record(path, new)
        if not os.path.samestat(os.fstat(original.fileno()), path.stat()):
            assert original.read() == image
            assert assert_whole(path, before, new) == len(new)
            return False
    synced = []
    seen = set()
    for stage in stages:
        writes = [sectors(*write) for write in stage]
        pieces = [*itertools.chain(*writes)]
        cases = [[piece for piece in pieces if rng.random() < 0.5] for _ in range(tries)]
        for own in writes:
            cases += [side for k in range(1, len(own)) for side in (own[:k], own[k:])]
        for case in [*cases, stage]:
            replay(path, image, synced + case)
            # Until the superblock moves, HDF5 ignores whatever follows the old end.
            state = hash(path.read_bytes()[: None if synced else len(image)])
            if state not in seen or case is stage:
                landed = assert_whole(path, before, new)
                seen.add(state)
        synced += stage
    assert landed == len(new)
    return True


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "form", "history"), CASES)
def test_a_failure_at_any_call_leaves_a_whole_file(specimen, kind, form, history):
    path = specimen(kind, form)
    image, before, new = prepare(path, GROUPS[kind], history)
    calls = sum(len(stage) + 1 for stage in record(path, new)) + 1
    outcomes = {}
    for index in range(calls):
        path.write_bytes(image)
        store_failing_from(path, new, index)
        state = path.read_bytes()
        if state not in outcomes:
            outcomes[state] = assert_whole(path, before, new)
    assert set(outcomes.values()) == set(range(len(new) + 1))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "form", "history"), CASES)
def test_a_limit_on_the_files_size_leaves_the_same_bytes(specimen, kind, form, history):
    path = specimen(kind, form)
    image, before, new = prepare(path, GROUPS[kind], history)
    peak = max(offset + len(data) for offset, data in record(path, new)[0])
    path.write_bytes(image)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def capped(cap):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(cap), limits[1]))
        try:
            store(path, new)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    for cap in [len(image) // 2, *np.linspace(len(image), peak - 1, 6)]:
        with pytest.raises(StorageError, match=r"file too large.*as it was.*output="):
            capped(cap)
        assert path.read_bytes() == image
    capped(peak)
    assert assert_whole(path, before, new) == len(new)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "newest", "ordered", "userblock", "paged", "free-list"])
@pytest.mark.parametrize("history", HISTORIES)
def test_power_cut(specimen, form, history):
    path = specimen("cool", form)
    assert assert_whole_after_power_cuts(path, prepare(path, ["/"], history)[2], tries=3)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "newest"])
@pytest.mark.parametrize("room", [1, 3, 8, 17, 24, 30, 40])
def test_power_cut_with_a_header_across_two_sectors(tmp_path, form, room):
    path = straddling(tmp_path / "a.cool", room, form)
    for seed in (1, 2):
        in_place = assert_whole_after_power_cuts(path, columns(path, ["/m"], seed), tries=1)
        assert in_place == (form == "cooler" or room == 40)


@pytest.mark.slow
def test_power_cut_with_a_second_link_to_such_a_header(tmp_path):
    path = straddling(tmp_path / "a.cool", 20, "cooler")
    with h5py.File(path, "r+") as file:
        file["again"] = file["m"]
    inode = path.stat().st_ino
    new = columns(path, ["/m"], 1)
    store(path, new)
    assert path.stat().st_ino != inode
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["again/bins/weight"], new[0].weights)


@pytest.mark.slow
@pytest.mark.parametrize(("room", "in_place"), [(4, False), (8, False), (16, True), (40, True)])
def test_power_cut_while_a_shared_heap_gains_a_string(specimen, room, in_place):
    path = specimen()
    store(path, columns(path, ["/"], 1, mode=0))
    with h5py.File(path, "r+") as file:
        # A new heap, which holds a string of the column and one of another object.
        pad_to(file, -room - 16 - 2 * 24)
        file["bins/weight"].attrs["seed"] = "1"
        file["pixels"].attrs["note"] = "kept"
    assert (path.read_bytes().rindex(b"GCOL") + 16 + 2 * 24 + room) % SECTOR == 0
    new = columns(path, ["/"], 2, mode="x" * 1000)
    assert assert_whole_after_power_cuts(path, new, tries=4) == in_place


def test_a_store_through_a_copy_keeps_all_but_the_inode(tmp_path):
    path = straddling(tmp_path / "a.cool", 20, "newest")
    link = tmp_path / "link"
    link.symlink_to(path)
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
    old = path.stat()
    before = contents(path)
    new = columns(path, ["/m"], 1)
    store(link, new)
    assert assert_whole(path, before, new) == 1
    now = path.stat()
    assert now.st_ino != old.st_ino
    assert now.st_mode == old.st_mode
    assert now.st_uid == old.st_uid
    assert now.st_gid == old.st_gid
    assert link.is_symlink()
    assert set(tmp_path.iterdir()) == {path, link}


@pytest.mark.parametrize("obstacle", ["hard link", "fchown", "pwrite", "fsync"])
def test_a_copy_that_cannot_take_the_files_place_changes_nothing(tmp_path, monkeypatch, obstacle):
    path = straddling(tmp_path / "a.cool", 20, "newest")
    image = path.read_bytes()
    new = columns(path, ["/m"], 1)

    def fail(*_):
        raise OSError(errno.EPERM, "refused")

    if obstacle == "hard link":
        (tmp_path / "hard").hardlink_to(path)
    else:
        monkeypatch.setattr(os, obstacle, fail)
    with pytest.raises(StorageError, match=r"a.cool: nothing was stored.* copy.*output="):
        store(path, new)
    assert path.read_bytes() == image
    assert not [*tmp_path.glob(".partial*")]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "newest"])
@pytest.mark.parametrize("sizes", [(2, 9000), (9000, 9000), (9000, 2)])
def test_power_cut_with_an_attribute_too_large_for_the_header(specimen, form, sizes):
    path = specimen("cool", form)
    store(path, columns(path, ["/"], 1, scale=np.zeros(sizes[0])))
    assert_whole_after_power_cuts(path, columns(path, ["/"], 2, scale=np.ones(sizes[1])), tries=2)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "ordered"])
@pytest.mark.parametrize("members", [8, 40])
def test_power_cut_while_groups_change_shape(specimen, form, members):
    """A ninth link splits an old group's node, and turns a new group's links into a tree."""
    path = specimen("cool", form)
    with h5py.File(path, "r+") as file:
        for group in (file, file["bins"]):
            for index in range(members - len(group)):
                group[f"another column {index}"] = np.arange(120)
    assert_whole_after_power_cuts(path, columns(path, ["/"], 1), tries=3)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "newest"])
@pytest.mark.parametrize("replaced", [1, 2])
def test_power_cut_with_links_of_every_kind(specimen, form, replaced):
    path = specimen("scool", form)
    groups = GROUPS["scool"]
    store(path, columns(path, groups[:1], 1))
    with h5py.File(path, "r+") as file:
        cell = file["cells/a"]
        file["cells/b/bins/weight"] = cell["bins/weight"]
        file["kept reasons"] = cell["hicbalance/weight/reasons"]
        cell["soft"] = h5py.SoftLink("bins/start")
        cell["dangling ü"] = h5py.SoftLink("/nowhere")
        cell["external"] = h5py.ExternalLink("other.h5", "/x")
    assert_whole_after_power_cuts(path, columns(path, groups[:replaced], 2), tries=2)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cooler", "ordered", "paged"])
@pytest.mark.parametrize("history", ["first", "over ours"])
def test_an_interrupted_file_can_be_written_again(specimen, form, history):
    """It is first written by HDF5 itself, which then edits the stand-ins, and then by us."""
    path = specimen("cool", form)
    image, _, new = prepare(path, ["/"], history)
    stages = record(path, new)
    for done in range(1, len(stages)):
        replay(path, image, itertools.chain(*stages[:done]))
        before = contents(path)
        with h5py.File(path, "r+") as file:
            for group in (file, file["bins"]):
                for index in range(10):
                    group[f"x{index}"] = np.arange(120)
                    group.attrs[f"x{index}"] = index
                for index in range(10):
                    del group[f"x{index}"], group.attrs[f"x{index}"]
        again = columns(path, ["/"], 3)
        store(path, again)
        assert assert_whole(path, before, again) == 1


@pytest.mark.hictkpy
def test_hictk_reads_a_stand_in(specimen):
    hictkpy = pytest.importorskip("hictkpy")
    path = specimen()
    image, _, new = prepare(path, ["/"], "over cooler's")
    replay(path, image, itertools.chain(*record(path, new)[:3]))
    with hictkpy.File(path) as file:
        np.testing.assert_array_equal(file.weights("weight", divisive=False), new[0].weights)


def test_short_writes_are_continued(specimen, monkeypatch):
    path = specimen()
    real = os.pwrite
    _, before, new = prepare(path, ["/"], "first")
    monkeypatch.setattr(os, "pwrite", lambda fd, data, offset: real(fd, data[:100], offset))
    store(path, new)
    assert assert_whole(path, before, new) == 1


def test_ctrl_c_during_any_write_gives_the_finished_file(specimen):
    path = specimen()
    image, _, new = prepare(path, ["/"], "over ours")
    calls = sum(len(stage) + 1 for stage in record(path, new))
    finished = path.read_bytes()
    outcomes = set()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for index in range(calls):
            path.write_bytes(image)
            left = itertools.count(index, -1)
            with pytest.MonkeyPatch.context() as patch:
                intercept(patch, lambda *_, n=left: next(n) or signal.raise_signal(signal.SIGINT))
                with pytest.raises(KeyboardInterrupt):
                    store(path, new)
            outcomes.add(path.read_bytes())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert outcomes == {finished}


def test_a_read_error_stores_nothing(specimen):
    path = specimen()
    real = os.pread
    image, _, new = prepare(path, ["/"], "over ours")
    for index in itertools.count():
        left = itertools.count(index, -1)

        def read(*args, left=left):
            if next(left) == 0:
                raise OSError(errno.EIO, "failed")
            return real(*args)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "pread", read)
            try:
                store(path, new)
            except StorageError:
                assert path.read_bytes() == image
            else:
                break
    assert index > 20
    assert next(left) >= 0, "the store went on after a failed read"
    # An overlay that HDF5 still holds would crash the process as it exits.
    gc.collect()
    assert not [thing for thing in gc.get_objects() if type(thing) is Overlay]
