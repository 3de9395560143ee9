"""Storing in a .hic file, with a failure or a kill at every write and a cap at every size."""

import errno
import os
import resource
import signal
import struct
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
from hics import Norms, both_readers, contacts, write_hic

import hicbalance
from hicbalance import StorageError
from hicbalance._formats.juicer import update as updating
from hicbalance._formats.juicer.header import FOOTER_POINTER_OFFSET
from hicbalance._formats.juicer.update import update
from hicbalance._jobs.stores import hic_store

# The maps here are small and shallow, which would be warned of.
pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


@pytest.fixture(params=[(8, True), (8, False), (9, True), (9, False)], ids=str)
def case(request, tmp_path, monkeypatch):
    """A file that is bare or has the vectors OLD, and the revisions that would add NEW to it."""
    version, bare = request.param
    # Resolutions this fine would get megabytes of padding. This is what coarser ones get.
    monkeypatch.setattr(updating, "padding", lambda _: bytes(128))
    path = write_hic(tmp_path / "a.hic", contacts(size=1500), version, bare=bare)
    if not bare:
        hicbalance.balance_file(path, name="OLD", preset="juicer")
    held = []

    def hold_back(_path, revisions):
        held.extend(revisions)
        return True

    with monkeypatch.context() as patch:
        patch.setattr(hic_store, "update", hold_back)
        hicbalance.balance_file(path, name="NEW", preset="juicer")
    return path, held, ["NONE"] if bare else ["NONE", "OLD"]


def seen(reader, path, names):
    """Read observed over expected, which depends on the pixels, vectors and expected values."""
    return [reader(path, "three", 200, name, "oe") for name in names]


@contextmanager
def watching(monkeypatch, before):
    """Call `before` ahead of every write and sync. Writes are cut in half, and at every sector."""
    pwrite = os.pwrite
    fsync = os.fsync

    def write(descriptor, data, position):
        before()
        size = len(data) if position == FOOTER_POINTER_OFFSET else len(data) // 2 + 40
        return pwrite(descriptor, data[: min(size, 512 - position % 512)], position)

    def sync(descriptor):
        before()
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", write)
        patch.setattr(os, "fsync", sync)
        yield


@pytest.mark.slow
@both_readers
def test_a_kill_at_any_write_leaves_the_old_vectors_or_all(reader, case, monkeypatch):
    path, revisions, names = case
    old = seen(reader, path, names)
    states = []
    with watching(monkeypatch, lambda: states.append(path.read_bytes())):
        update(path, revisions)
    finished = path.read_bytes()
    new = seen(reader, path, ["NEW"])
    assert states[-1] == finished
    assert len(states) > 15
    for state in dict.fromkeys(states):
        path.write_bytes(state)
        np.testing.assert_equal(seen(reader, path, names), old)
        assert (state == finished) == any(key[0] == "NEW" for key in Norms(path).vectors)
        update(path, revisions)
        np.testing.assert_equal(seen(reader, path, ["NEW"]), new)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=type)
@pytest.mark.slow
def test_a_failure_at_any_write_leaves_the_same_bytes(error, case, monkeypatch):
    path, revisions, _ = case
    before = path.read_bytes()
    for failing in count():
        calls = count()

        def fail(calls=calls, failing=failing):
            if next(calls) == failing:
                raise error

        try:
            with watching(monkeypatch, fail):
                update(path, revisions)
        except (StorageError, KeyboardInterrupt):
            assert path.read_bytes() == before
        else:
            break
    assert failing > 15


@both_readers
def test_a_disk_that_fails_for_good_leaves_a_readable_file(reader, case, monkeypatch):
    path, revisions, names = case
    before = path.read_bytes()
    old = seen(reader, path, names)
    calls = []
    with watching(monkeypatch, lambda: calls.append(0)):
        update(path, revisions)
    # A lasting failure at any earlier call has the same effect as a kill, which is tested above.
    for failing in range(len(calls) - 4, len(calls)):
        path.write_bytes(before)

        def fail(calls=count(), failing=failing):  # noqa: B008
            if next(calls) >= failing:
                raise OSError(errno.EIO, "broken")

        with watching(monkeypatch, fail), pytest.raises(StorageError, match="input/output"):
            update(path, revisions)
        np.testing.assert_equal(seen(reader, path, names), old)


def test_a_size_cap_at_any_stage_leaves_the_same_bytes(case):
    path, revisions, _ = case
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    update(path, revisions)
    finished = path.stat().st_size
    path.write_bytes(before)
    for cap in [
        0,
        12,
        *range(len(before), len(before) + 10),
        *range(finished - 1, len(before), -97),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (cap, limits[1]))
        try:
            with pytest.raises(StorageError, match="the file is as it was"):
                update(path, revisions)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == before


def test_ctrl_c_waits_for_the_pointers(case, monkeypatch):
    path, revisions, _ = case
    pwrite = os.pwrite

    def write(descriptor, data, position):
        if position == FOOTER_POINTER_OFFSET:
            signal.raise_signal(signal.SIGINT)
        return pwrite(descriptor, data, position)

    monkeypatch.setattr(os, "pwrite", write)
    with pytest.raises(KeyboardInterrupt):
        update(path, revisions)
    assert ("NEW", "BP", 100) in Norms(path).expected


def test_only_the_pointers_change_and_fragments_are_carried_over(case, monkeypatch):
    monkeypatch.setattr(updating, "COPY_BYTES", 50)
    path, revisions, _ = case
    norms = Norms(path)
    norms.vectors["NEW", "FRAG", 100, 1] = np.arange(7.0)
    norms.expected["NEW", "FRAG", 100] = np.arange(3.0), {1: 2.0}
    norms.save()
    before = path.read_bytes()
    update(path, revisions)
    after = path.read_bytes()
    now = Norms(path)
    assert after[36 : len(before)] == before[36:]
    np.testing.assert_equal({key: now.vectors[key] for key in norms.vectors}, norms.vectors)
    np.testing.assert_equal({key: now.expected[key] for key in norms.expected}, norms.expected)
    if now.version == 9:  # juicebox.js reads the index by these alone.
        place, size = struct.unpack_from("<qq", after, 20)
        assert struct.unpack_from("<i", after, place) == (len(now.vectors),)
        assert size == 4 + sum(len(name + unit) + 26 for name, unit, *_ in now.vectors)


def test_another_jobs_vectors_are_kept_and_other_pixels_refused(case):
    path, revisions, _ = case
    hicbalance.balance_file(path, name="SIBLING", preset="juicer")
    update(path, revisions)
    assert {"NEW", "SIBLING"} <= {name for name, *_ in Norms(path).vectors}
    before = write_hic(path, contacts(size=1500, scale=2)).read_bytes()
    with pytest.raises(StorageError, match="pixels changed"):
        update(path, revisions)
    assert path.read_bytes() == before


@both_readers
@pytest.mark.parametrize("version", [8, 9])
@pytest.mark.parametrize("awkward", ["pointers", "end"])
@pytest.mark.slow
def test_readers_never_see_a_torn_write(reader, version, awkward, tmp_path, monkeypatch):
    """A sector ends between the header's pointers, or within the lists that a bare file lacks."""
    monkeypatch.setattr(updating, "padding", lambda _: bytes(128))
    path = tmp_path / "a.hic"
    rows = contacts(size=1500)
    states = []
    size = write_hic(path, rows, version, bare=True, genome="").stat().st_size
    name_length = 600 if awkward == "pointers" else (-size - 3) % 512
    genome = "".ljust(name_length, "g")
    image = write_hic(path, rows, version, bare=True, genome=genome).read_bytes()
    old = seen(reader, path, ["NONE"])
    inode = path.stat().st_ino
    with watching(monkeypatch, lambda: states.append(path.read_bytes())):
        hicbalance.balance_file(path, name="NEW", preset="juicer")
    finished = path.read_bytes()
    assert seen(reader, path, ["NEW"])[0].keys() == old[0].keys()
    assert (path.stat().st_ino != inode) == (version == 9 and len(genome) > 479)
    for state in set(states) - {finished}:
        assert state.startswith(image)
        assert len(state) == len(image) or len(state) >= len(image) + 8
        path.write_bytes(state)
        np.testing.assert_equal(seen(reader, path, ["NONE"]), old)


@pytest.mark.parametrize(("version", "width"), [(8, 8), (9, 4)])
@pytest.mark.parametrize(("finest", "fragments"), [(499, []), (500, [200]), (500, [500])])
def test_a_file_with_fine_resolutions_is_padded_for_juicers_reading_ahead(
    version, width, finest, fragments, tmp_path
):
    path = write_hic(tmp_path / "a.hic", None, version, resolutions=[finest], fragments=fragments)
    hicbalance.balance_file(path, preset="juicer")
    data = path.read_bytes()
    zeros = len(data) - len(data.rstrip(b"\0"))
    if min([finest, *fragments]) < 500:
        assert zeros >= 500_000 * width
    else:
        assert 128 <= zeros < 200


@pytest.mark.parametrize("name", ["balanced", "Coverage", "BALANCED++", "N" * 33])
def test_a_name_that_other_readers_mistake_is_refused(name, tmp_path, cli):
    path = write_hic(tmp_path / "a.hic")
    before = path.read_bytes()
    assert "--name" in cli("hic", path, "--name", name).errors[0]
    with pytest.raises(ValueError, match="name"):
        hicbalance.balance(path, resolution=200).store(name=name)
    assert path.read_bytes() == before
    assert cli("hic", path, "--name", name[:-1]).code == 0


@pytest.mark.parametrize(
    ("name", "resolution", "code"),
    [("GW_SCALE", 200, 0), ("INTER_KR", 200, 0), ("GW_SCALE", 100, 1), ("KR", 200, 1)],
)
def test_only_genome_wide_vectors_may_be_absent_at_fine_resolutions(
    name, resolution, code, tmp_path, cli
):
    path = write_hic(tmp_path / "a.hic")
    mode = {"cis_only": name == "KR", "trans_only": name == "INTER_KR"}
    hicbalance.balance_file(path, name=name, resolutions=[resolution], **mode)
    assert cli("check", path, "--name", name).code == code
    other_resolution = 100 if resolution == 200 else 200
    assert cli("check", path, "--name", name, "-r", other_resolution).code == 1


def test_a_list_of_vectors_that_only_the_header_knows_is_not_lost(tmp_path):
    path = write_hic(tmp_path / "a.hic", version=9)
    data = bytearray(path.read_bytes())
    # Point the header to an index that lies after the footer's own.
    data[20:28] = struct.pack("<q", len(data))
    data += bytes(40)
    path.write_bytes(data)
    with pytest.raises(StorageError, match="different lists of vectors"):
        hicbalance.balance_file(path)
    assert path.read_bytes() == data
