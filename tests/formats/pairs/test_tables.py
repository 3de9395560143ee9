"""Tables of pixels, against the pixels that were planted and against `cooler dump`."""

from collections import Counter
from pathlib import Path

import cooler
import numpy as np
import pytest
from click.testing import CliRunner
from cooler.cli import cli as cooler_cli
from pairs_files import LENGTHS, TITLES, convert, header, pair, pixels_of

import hicbalance
from hicbalance import InputError

pytestmark = pytest.mark.usefixtures("folder")
SIZE = 2000
BINS = [
    (name, start, min(start + SIZE, length))
    for name, length in LENGTHS.items()
    for start in range(0, length, SIZE)
]
# Each table has a way to write a bin from its contig, start and end, and a template for a row.
TABLES = {
    "bg2": (lambda c, s, e: f"{c}\t{s}\t{e}", "{}\t{}\t{}"),
    "bg2 from 1": (lambda c, s, e: f"{c}\t{s + 1}\t{e}", "{}\t{}\t{}"),
    "bg2 with whole last bins": (lambda c, s, e: f"{c}\t{s}\t{s + SIZE}", "{}\t{}\t{}.0"),
    "starts": (lambda c, s, e: f"{c} {s}", "{} {} {}"),
    "starts from 1": (lambda c, s, e: f"{c} {s + 1}", "{} {} {}"),
    "midpoints": (lambda c, s, e: f"{c}\t{(s + e) // 2}", "{}\t{}\t{}"),
    "midpoints of whole bins": (lambda c, s, e: f"{c}\t{s + SIZE // 2}", "{}\t{}\t{}"),
    "juicer": (lambda c, s, e: f"0 {c} {s}", "{} 0 {} 1 {}"),
}


def planted(seed=0):
    rng = np.random.default_rng(seed)
    ends = np.sort(rng.integers(0, len(BINS), (400, 2))).tolist()
    return {(i, j): int(rng.integers(1, 9)) for i, j in [*ends, [0, 0], [3, len(BINS) - 1]]}


def written(name, rows):
    side, row = TABLES[name]
    return "".join(row.format(side(*BINS[i]), side(*BINS[j]), n) + "\n" for i, j, n in rows)


def coarsened(pixels, size):
    first = {"chr1": 0, "chr2": -(-LENGTHS["chr1"] // size)}
    sums = Counter()
    for ends, count in pixels.items():
        sums[tuple(first[BINS[k][0]] + BINS[k][1] // size for k in ends)] += count
    return sums


def read(text, size=SIZE, **options):
    return convert(text, size, chromsizes="sizes", **options)


PIXELS = planted()
UPPER = [(i, j, n) for (i, j), n in sorted(PIXELS.items())]
LOWER = [(j, i, n) for i, j, n in UPPER if i != j]
LISTINGS = {
    "upper": UPPER,
    "either": [(j, i, n) if n % 2 else (i, j, n) for i, j, n in UPPER],
    "both": UPPER + LOWER,
    "both in cis": UPPER + [(i, j, n) for i, j, n in LOWER if BINS[i][0] == BINS[j][0]],
}


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_its_pixels(name, listing):
    text = written(name, LISTINGS[listing])
    assert read(text, None) == PIXELS
    assert read(text, 6000) == coarsened(PIXELS, 6000)


@pytest.mark.parametrize("name", TABLES)
def test_a_resolution_that_the_bins_cannot_give_is_refused(name):
    Path("in").write_text(written(name, UPPER))
    for sizes, bad in ("1000", 1000), ("5000", 5000), ("4000,5000", 5000):
        with pytest.raises(InputError, match=f"resolution {bad}. Choose multiples of 2000 "):
            hicbalance.convert("in", "o.mcool", resolutions=sizes, chromsizes="sizes")


@pytest.mark.parametrize("name", ["bg2", "starts", "juicer"])
def test_triangles_that_differ_are_refused(name):
    i, j, n = LOWER[0]
    for lower in [(i, j, n + 1), *LOWER[1:]], LOWER[1:]:
        with pytest.raises(InputError, match="both triangles, and they differ"):
            read(written(name, UPPER + lower), 20_000)


def test_all_the_rows_decide_the_bins():
    even = [(i, j, 1) for i in range(0, 50, 2) for j in range(i, 50, 2)]
    assert read(written("starts", [*even, (1, 2, 5)]))[1, 2] == 5


def test_a_few_rows_fit_any_resolution():
    assert read("chr1 30000 chr1 50000 7\n", 10_000) == {(3, 5): 7}
    assert read("chr1 20000 chr1 40000 7\nchr1 40000 chr1 20000 7\n", 10_000) == {(2, 4): 7}
    assert read("chr1 15000 chr1 45000 7\n", 10_000) == {(1, 4): 7}


def test_positions_off_any_grid_are_reads_unless_all_are_mirrored():
    rows = [(1000, 2001, 2), (77, 5003, 3), (911, 3333, 1)]
    upper = "".join(f"chr1 {x} chr1 {y} {n}\n" for x, y, n in rows)
    lower = "".join(f"chr1 {y} chr1 {x} {n}\n" for x, y, n in rows)
    once = {(0, 2): 2, (0, 5): 3, (0, 3): 1}
    assert read(upper, 1000) == once
    assert read(upper + lower, 1000) == once
    assert read(upper + "chr1 2002 chr1 999 4\n", 1000) == once | {(0, 2): 6}


def test_pairs_with_a_count_stay_read_pairs():
    rows = pair(x=10_000, y=30_000, rest="UU\t2") + pair(x=30_000, y=10_000, rest="UU\t2")
    assert read(header(titles=TITLES + " count") + rows, 10_000) == {(0, 2): 4}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("bg2", "1,2,4,5"),
        ("bg2", "1,2,4,5,7"),
        ("bg2", "1,3,4,6"),
        ("starts", "1,2,3,4"),
        ("juicer", "2,3,6,7"),
    ],
)
def test_numbered_columns_keep_the_counts(name, columns):
    assert read(written(name, UPPER + LOWER), columns=columns) == PIXELS


@pytest.mark.parametrize("flags", ["", "-H", "-H --fill-lower", "-b", "-bH --one-based-starts"])
def test_what_cooler_dumps(flags):
    read(written("bg2", UPPER))
    cooler.balance_cooler(cooler.Cooler("o.cool"), store=True, min_nnz=8, max_iters=500, tol=0.1)
    dumped = CliRunner().invoke(cooler_cli, ["dump", "--join", *flags.split(), "o.cool"])
    assert read(dumped.stdout) == PIXELS


def test_bins_of_varying_size_are_not_guessed_at():
    text = "chr1\t0\t310\tchr1\t310\t1000\t4\nchr1\t310\t1000\tchr1\t1000\t1777\t2\n"
    with pytest.raises(InputError, match='format="bedpe" or format="bg2"'):
        read(text)
    assert read(text, 1000, format="bg2") == {(0, 0): 4, (0, 1): 2}
    with pytest.raises(InputError, match="vary in size"):
        read(text, 500, format="bg2")


def test_a_table_is_summed_with_a_pairs_file_at_its_own_resolution():
    Path("table").write_text(written("midpoints", UPPER + LOWER))
    Path("list").write_text(pair(x=1, y=2000))
    hicbalance.convert(["list", "table"], "o.cool", chromsizes="sizes", balance=False)
    assert pixels_of("o.cool") == Counter(PIXELS) + Counter({(0, 0): 1})


@pytest.mark.parametrize("first_id", [0, 1])
@pytest.mark.parametrize("rows", ["0\t1\t5\n1\t2\t3\n", "1\t1\t5\n1\t2\t3\n"])
@pytest.mark.parametrize("top", ["83\t83\t2\n", "id_frag_a\tid_frag_b\tn_contact\n"])
def test_a_graal_matrix_is_refused_by_name(cli, top, rows, first_id):
    Path("bed").write_text(
        "".join(f"{c}\t{s}\t{e}\t{k}\n" for k, (c, s, e) in enumerate(BINS, first_id))
    )
    Path("in").write_text(top + rows)
    assert "GRAAL" in cli("hicpro", "in", "--bins=bed", "-o", "o.cool").errors[0]
