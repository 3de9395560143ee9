"""Reading .hic files: every layout of a block, and damage of any kind."""

import os
import shutil
import struct
import zlib
from contextlib import closing
from itertools import product

import hics
import numpy as np
import pytest
from hics import LENGTHS, Norms, block, contacts, dense, write_hic

import hicbalance
from hicbalance._contacts import sorting
from hicbalance._contacts.budget import Room
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._formats.juicer import block_table, update
from hicbalance._formats.juicer.decode import decode_block
from hicbalance._formats.juicer.matrix import hic_sources, open_resolution
from hicbalance._threads import ONE_THREAD

# The maps here are small and shallow, which would be warned of.
pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
LAYOUTS = [(6, "rows"), (7, "rows"), (8, "rows"), (8, "dense"), (9, "rows"), (9, "dense")]
LAYOUTS += [(9, "wide x"), (9, "wide y"), (9, "wide x, wide y")]
FILES = ["fly_4dn_v9.hic", "human_straw_v8.hic", "human_chr22_9levels.hic"]


def triplets(path, resolution):
    source = hic_sources(Address(path))[resolution]
    bins = source.heading().genome.bins
    room = Room(1 << 20, None, 1, 37)  # Runs then begin and end inside blocks.
    with source.load(bins, room, ONE_THREAD) as loaded, closing(loaded.level) as level:
        return level.read(0, level.size)[:3]


@pytest.mark.parametrize("scale", [1, 0.25])
@pytest.mark.parametrize(("version", "form"), LAYOUTS)
def test_every_layout_gives_the_planted_pixels(version, form, scale, tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "KEYS_PER_SAMPLE", 4)
    rows = contacts(scale=scale, size=4000)
    path = write_hic(tmp_path / "a.hic", rows, version, form)
    upper = np.triu(dense(rows, 100))
    np.testing.assert_array_equal(triplets(path, 100), [*upper.nonzero(), upper[upper > 0]])


@pytest.mark.hictkpy
@pytest.mark.parametrize(("version", "form"), LAYOUTS)
def test_hictkpy_reads_those_layouts_alike(version, form, tmp_path):
    import hictkpy

    rows = contacts(size=4000)
    with hictkpy.File(write_hic(tmp_path / "a.hic", rows, version, form), 100) as file:
        np.testing.assert_array_equal(file.fetch().to_numpy(), dense(rows, 100))


@pytest.mark.slow
@pytest.mark.hictkpy
@pytest.mark.parametrize("name", FILES)
def test_real_files_give_hictkpys_pixels(name, corpus):
    import hictkpy

    for resolution in sorted(hic_sources(Address(corpus / name)))[::4]:
        theirs = hictkpy.File(corpus / name, resolution).fetch(count_type="float").to_df()
        np.testing.assert_array_equal(triplets(corpus / name, resolution), theirs.T)


@pytest.mark.parametrize("version", [8, 9])
def test_contacts_past_an_end_are_left_out_and_counted(version, tmp_path, cli):
    strays = np.array([[1, 500, 1, 2000, 3], [0, 3300, 1, 0, 2], [0, 100, 1, 2000, 1]])
    path = write_hic(tmp_path / "a.hic", np.r_[contacts(), strays], version)
    clean = write_hic(tmp_path / "clean.hic", version=version)
    np.testing.assert_array_equal(triplets(path, 100), triplets(clean, 100))
    said = r"left out 6 contacts at or past the end of a chromosome \('one' and 1 more\)"
    with pytest.warns(hicbalance.HicBalanceWarning, match=said):
        result = hicbalance.balance(path, resolution=100)
    np.testing.assert_allclose(result.weights, hicbalance.balance(clean, resolution=100).weights)
    for flags in ([], ["-o", tmp_path / "a.mcool"]):
        ran = cli("hic", path, "-r", 100, *flags)
        assert ran.code == 0
        assert ran.err.count("left out 6 contacts") == 1
    assert "left out 3 contacts" in cli("hic", path, "--cis-only").err


def mirrored(rows):
    return rows[:, [2, 3, 0, 1, 4]]


@pytest.mark.parametrize(("version", "form"), LAYOUTS[:6])
def test_a_contact_counts_once_in_whichever_triangles_it_is_listed(version, form, tmp_path):
    """The first chromosome has both triangles, the second the lower, and the third the upper."""
    rows = contacts(size=4000)
    off = (rows[:, 0] == rows[:, 2]) & (rows[:, 1] // 100 != rows[:, 3] // 100)
    both, lower = (off & (rows[:, 0] == k) for k in (0, 1))
    listed = np.r_[rows[~lower], mirrored(rows[both | lower])]
    path = write_hic(tmp_path / "a.hic", listed, version, form)
    upper = np.triu(dense(rows, 100))
    np.testing.assert_array_equal(triplets(path, 100), [*upper.nonzero(), upper[upper > 0]])
    plain = write_hic(tmp_path / "plain.hic", rows)
    ours, right = (hicbalance.balance(each, resolution=100).weights for each in (path, plain))
    np.testing.assert_allclose(ours, right)
    listed[np.argmax(both[~lower]), 4] += 1
    with pytest.raises(InputError, match="both triangles of 'one', and they differ"):
        triplets(write_hic(path, listed, version, form), 100)


def test_a_pair_of_chromosomes_counts_once_in_whichever_orders_it_is_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(hics, "combinations_with_replacement", lambda k, _: product(k, k))
    rows = contacts(size=4000)
    both, lower = ((rows[:, 0] == 0) & (rows[:, 2] == k) for k in (1, 2))
    path = write_hic(tmp_path / "a.hic", np.r_[rows[~lower], mirrored(rows[both | lower])])
    upper = np.triu(dense(rows, 100))
    np.testing.assert_array_equal(triplets(path, 100), [*upper.nonzero(), upper[upper > 0]])


@pytest.mark.parametrize("version", [8, 9])
@pytest.mark.parametrize("declared", [0, 1])
def test_a_dense_block_is_read_whatever_it_declares(version, declared, tmp_path, monkeypatch):
    """`pre -m` declares only the records that reach its threshold, and writes them all."""
    compress = zlib.compress
    rows = contacts(size=4000)
    monkeypatch.setattr(
        zlib, "compress", lambda b, _: compress(struct.pack("<i", declared) + b[4:])
    )
    path = write_hic(tmp_path / "a.hic", rows, version, "dense")
    upper = np.triu(dense(rows, 100))
    np.testing.assert_array_equal(triplets(path, 100), [*upper.nonzero(), upper[upper > 0]])
    with open_resolution(Address(path, "/resolutions/200")) as matrix:
        assert matrix.pixels().size == np.count_nonzero(np.triu(dense(rows, 200)))


def test_a_thinly_filled_dense_block_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(hics, "SIDE", 300)
    rows = np.array([[0, 0, 0, 1, 3], [0, 298, 0, 299, 4]])
    sizes = {"one": 300}
    path = write_hic(tmp_path / "a.hic", rows, 8, "dense", resolutions=[1], lengths=sizes)
    np.testing.assert_array_equal(triplets(path, 1), [[0, 298], [1, 299], [3, 4]])


def contacts_at(path, cis_only):
    """Return the pixels by their places on their chromosomes, or None after a warning."""
    with open_resolution(Address(path, "/resolutions/100")) as matrix:
        table = matrix.pixels(cis_only)
        starts = np.cumsum(matrix.sizes) - matrix.sizes
        rows, columns, counts, _ = table.read(0, table.size) if table.size else [np.zeros(0)] * 4
    bins = np.array([rows, columns])[:, counts != 0]
    owners = starts.searchsorted(bins, "right") - 1
    numbers = owners + matrix.header.first_number
    found = sorted(zip(*numbers, *(bins - starts[owners]), counts[counts != 0], strict=True))
    return None if table.warnings else found


@pytest.mark.slow
@pytest.mark.parametrize(("version", "cis_only"), [(7, False), (8, True), (9, False)])
def test_no_flipped_bit_loses_or_moves_a_contact_in_silence(version, cis_only, tmp_path):
    path = write_hic(tmp_path / "a.hic", contacts(size=60), version, resolutions=[200, 100, 50])
    whole = path.read_bytes()
    right = contacts_at(path, cis_only)
    refused = 0
    bits = np.random.default_rng(version).permutation(8 * len(whole))[:4000]
    with path.open("r+b", buffering=0) as file:
        for at, bit in zip(*np.divmod(bits, 8), strict=True):
            os.pwrite(file.fileno(), bytes([whole[at] ^ 1 << bit]), at)
            try:
                if contacts_at(path, cis_only) not in (right, None):
                    # Once in a long while a changed block has the checksum of the old one.
                    start = whole.rindex(b"x\1", 0, at)
                    data = path.read_bytes()
                    assert zlib.decompress(data[start:]) != zlib.decompress(whole[start:])
            except InputError:
                refused += 1
            os.pwrite(file.fileno(), whole[at : at + 1], at)
    assert refused > len(bits) / 5


@pytest.mark.parametrize(
    "field", [8, 35, 47, 63], ids=["resolutions", "bin size", "blocks", "bytes"]
)
def test_a_record_with_a_number_too_small_is_refused(field, tmp_path):
    path = write_hic(tmp_path / "a.hic", resolutions=[100])
    data = bytearray(path.read_bytes())
    at = data.index(struct.pack("<iii", 2, 2, 1) + b"BP\0") + field
    (value,) = struct.unpack_from("<i", data, at)
    struct.pack_into("<i", data, at, 0 if field == 63 else value - 1)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        hicbalance.balance(path, resolution=100)


def read_everything(path):
    with open_resolution(Address(path, "/resolutions/100")) as matrix:
        if matrix.bins < 10_000:  # A changed length can be a valid one.
            table = matrix.pixels()
            table.read(0, table.size)
            return [matrix.record(name) for name in matrix.columns()]
    return None


@pytest.mark.slow
@pytest.mark.parametrize("version", [8, 9])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(version, tmp_path, monkeypatch):
    monkeypatch.setattr(update, "padding", lambda _: bytes(128))
    path = write_hic(tmp_path / "a.hic", contacts(size=600), version, resolutions=[100])
    hicbalance.balance_file(path, preset="juicer")
    whole = path.read_bytes()
    rng = np.random.default_rng(version)
    refused = 0
    (footer,) = struct.unpack_from("<q", whole, 8)
    numbers = [-1, 0, 1, len(whole), 2**31 - 1, -(2**31), 2**63 - 1, 2**40]
    for _ in range(600):
        data = bytearray(whole)
        at = int(rng.choice([rng.integers(450), *rng.integers([0, footer, footer], len(whole))]))
        match rng.integers(4):
            case 0:
                del data[at:]
            case 1:
                data[at] ^= 1 << rng.integers(8)
            case _:
                width = int(rng.choice([4, 8]))
                data[at : at + width] = struct.pack("<q", rng.choice(numbers))[:width]
        path.unlink()  # Some file systems sync a file that is cut and written again.
        path.write_bytes(data)
        try:
            records = read_everything(path)
        except InputError as error:
            is_one_line_about_the_file = str(error).startswith(str(path)) and "\n" not in str(error)
            refused += is_one_line_about_the_file
            continue
        # A cut may go unnoticed only in the padding, or where a file with no vectors ends.
        assert len(data) >= len(whole) - 128 or not records
    assert refused > 200


@pytest.mark.parametrize(("version", "form"), LAYOUTS)
def test_a_malformed_block_is_never_read_or_written_past_its_end(version, form):
    rng = np.random.default_rng(0)
    whole = block({(x, y): 1.5 for x in range(5) for y in range(x, 6)}, version, form)
    for _ in range(200):
        raw = np.frombuffer(bytearray(whole[: rng.integers(4, 2 * len(whole))]), np.uint8)
        raw[rng.integers(len(raw), size=2)] = rng.choice([0, 1, 2, 127, 128, 255], 2)
        found = []
        for guard in (0, 255):
            guarded = np.r_[raw, np.full(4096, guard, np.uint8)]
            out = np.full(40, -7, np.int32), np.full(40, -7, np.int32), np.full(40, -7.0)
            total = decode_block(guarded[: len(raw)], version, 3, *(part[10:20] for part in out))
            assert (np.delete(out, np.s_[10:20], axis=1) == -7).all()
            found.append(np.r_[total, np.ravel(out)])
        np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("declared", [-1, 0, 1, 2**31 - 1])
def test_a_wrong_number_of_records_is_refused(declared, tmp_path, monkeypatch):
    compress = zlib.compress
    monkeypatch.setattr(
        zlib, "compress", lambda b, _: compress(struct.pack("<i", declared) + b[4:])
    )
    with pytest.raises(InputError, match="is corrupt"):
        hicbalance.balance(write_hic(tmp_path / "a.hic"), resolution=100)


def test_a_block_with_a_long_preamble_is_still_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(block_table, "PEEK_BYTES", 5)
    path = write_hic(tmp_path / "a.hic")
    assert triplets(path, 100)[2].sum() == len(contacts())


def test_a_negative_count_is_named(tmp_path):
    path = write_hic(tmp_path / "a.hic", np.array([[1, 100, 1, 300, -2]]))
    with pytest.raises(InputError, match="bins 32 and 34, with the count -2"):
        hicbalance.balance(path, resolution=100)


def test_a_file_whose_vectors_are_wrecked_still_converts(tmp_path, cli):
    path = write_hic(tmp_path / "a.hic")
    wrecked = path.read_bytes()[:-8] + b"\x7f" * 20
    path.write_bytes(wrecked)
    assert "damaged" in cli("hic", path).errors[0]
    assert path.read_bytes() == wrecked
    assert cli("hic", path, "-o", tmp_path / "a.mcool").code == 0


def test_a_cooler_under_the_name_hic_is_still_a_cooler(sample, cli):
    path = shutil.move(sample, sample.with_suffix(".hic"))
    assert cli("cool", path, "-r", 500_000).code == 0
    assert cli("check", path, "-r", 500_000).code == 0


def test_vectors_are_cut_to_their_chromosomes_and_zero_is_masked(tmp_path):
    norms = Norms(write_hic(tmp_path / "a.hic"))
    norms.vectors["VC", "BP", 100, 2] = np.arange(500.0)
    norms.save()
    (record,) = read_everything(norms.path)
    np.testing.assert_array_equal(np.flatnonzero(record.kept), np.arange(32, 51))
    assert len(record.weights) == sum(-(-length // 100) for length in LENGTHS.values())
