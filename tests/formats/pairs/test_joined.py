"""Files of different layouts that were joined with `cat` give their sum, or are refused."""

import numpy as np
import pytest
from pairs_files import account, convert, header, pair, write_sizes

from hicbalance import InputError
from hicbalance._formats.pairs.preview import SAMPLE_ROWS

pytestmark = pytest.mark.usefixtures("folder")
BINSIZE = 2000
READS = "{a}\t{x}\t{x_end}\t{b}\t{y}\t{y_end}"
BINS = "{a}\t{i}\t{i_end}\t{b}\t{j}\t{j_end}"
TEMPLATES = {
    "pairs": ".\t{a}\t{x}\t{b}\t{y}\t+\t-\t{type}",
    "pairs with fragments": ".\t{a}\t{x}\t{b}\t{y}\t+\t-\t12\t17",
    "pairs without strands": ".\t{a}\t{x}\t{b}\t{y}",
    "validpairs": "r\t{a}\t{x}\t+\t{b}\t{y}\t-\t300\tf1\tf2\t42\t42",
    "juicer-long": "0 {a} {x} 3 16 {b} {y} 7 60 5M ACGTA 60 5M ACGTA r r",
    "juicer-medium": "r 0 {a} {x} 3 16 {b} {y} 7 60 60",
    "juicer-short": "0 {a} {x} 3 16 {b} {y} 7",
    "juicer-scored": "0 {a} {i} 0 0 {b} {j} 1 5",
    "juicer-extra-short": "{a}\t{x}\t{b}\t{y}",
    "fithic": "{a}\t{i}\t{b}\t{j}\t5",
    "bg2": BINS + "\t5",
    "bg2 with spaces": BINS.replace("\t", " ") + " 5",
    "bg2 with balanced values": BINS + "\t5\t0.25",
    "bedpe": READS + "\tr\t60\t+\t-",
    "bedpe with numbered reads": READS + "\t7\t.\t+\t-",
    "bedpe with names": READS + "\t1a-b2",
    "bedpe with scores": READS + "\t60",
}
# The rows of other layouts can pass for these, since they need few fields or allow further ones.
LENIENT_LAYOUTS = (
    "pairs with fragments",
    "juicer-extra-short",
    "fithic",
    "bg2",
    "bg2 with balanced values",
    "bedpe",
    "bedpe with numbered reads",
    "bedpe with names",
    "bedpe with scores",
)


def rows_of(layout, count, prefix="chr"):
    """Write rows from the first contig to the second, with every fifth one a duplicate."""
    rng = np.random.default_rng(count)
    lines = []
    for number in range(count):
        x, y = rng.integers(BINSIZE, 60_000, 2).tolist()
        i = x - x % BINSIZE
        j = y - y % BINSIZE
        line = TEMPLATES[layout].format(
            a=f"{prefix}1",
            b=f"{prefix}2",
            x=x,
            y=y,
            x_end=x + 50,
            y_end=y + 50,
            i=i,
            j=j,
            i_end=i + BINSIZE,
            j_end=j + BINSIZE,
            type="DD" if number % 5 == 4 else "UU",
        )
        lines.append(line + "\n")
    return "".join(lines)


def contacts_in(layout, count):
    if layout == "pairs":
        return count - count // 5
    has_counts = layout.startswith(("bg2", "fithic", "juicer-scored"))
    return 5 * count if has_counts else count


def read(text, **options):
    return convert(text, BINSIZE, chromsizes="sizes", **options)


def total_or_refusal(text, **options):
    try:
        return read(text, **options).total()
    except InputError as error:
        return str(error)


@pytest.mark.slow
@pytest.mark.parametrize("first", LENIENT_LAYOUTS)
def test_any_two_layouts_give_their_sum_or_a_refusal(first):
    # Contigs that are numbers let a row pass for more formats than its own.
    write_sizes({"1": 100_000, "2": 64_321})
    before = SAMPLE_ROWS + 10
    start = rows_of(first, before, prefix="")
    for later in TEMPLATES:
        if later == first:
            continue
        found = total_or_refusal(start + rows_of(later, 10, prefix=""))
        if not isinstance(found, str):
            assert found == contacts_in(first, before) + contacts_in(later, 10), later


@pytest.mark.parametrize("before", [2, SAMPLE_ROWS + 10])
@pytest.mark.parametrize("first", ["bedpe", "bedpe with names", "bedpe with numbered reads"])
def test_one_pixel_between_bedpe_rows_is_named(first, before):
    reads = rows_of(first, before)
    cause = f"line {before + 1}: the row has the format bg2, with a count, and the first rows"
    with pytest.raises(InputError, match=cause):
        read(reads + rows_of("bg2", 1) + reads)


@pytest.mark.parametrize("later", ["bg2", "bg2 with spaces"])
def test_bins_after_reads_with_the_same_columns_are_refused_unless_the_format_is_named(later):
    text = rows_of("bedpe with scores", SAMPLE_ROWS) + rows_of(later, 6)
    with pytest.raises(InputError, match=r'are bins, so column 7 may be a count.*format="bedpe"'):
        read(text)
    assert read(text, format="bedpe").total() == SAMPLE_ROWS + 6


def test_reads_after_bins_are_refused_unless_the_format_is_named():
    text = rows_of("bg2", SAMPLE_ROWS) + "chr1\t7\t57\tchr2\t190\t240\t60\n"
    with pytest.raises(InputError, match=f"line {SAMPLE_ROWS + 1}: the intervals here are not"):
        read(text)
    assert read(text, format="bg2").total() == 5 * SAMPLE_ROWS + 60


def test_reads_that_lie_on_a_grid_by_chance_are_accepted():
    by_chance = "chr1\t500\t550\tchr2\t1000\t1050\t60\n"
    another = "chr1\t700\t750\tchr2\t2050\t2100\t60\n"
    text = rows_of("bedpe with scores", 20) + by_chance * 20 + another
    assert read(text).total() == 41


def test_a_finer_table_may_follow_a_coarser_one():
    finer = "chr1\t500\t1000\tchr2\t64250\t64321\t3\n"
    assert read(rows_of("bg2", SAMPLE_ROWS) + finer).total() == 5 * SAMPLE_ROWS + 3


def test_counts_after_juicers_long_rows_are_refused_without_a_quality_filter():
    with pytest.raises(InputError, match="line 4: the row has the format juicer-scored"):
        read(rows_of("juicer-long", 3) + rows_of("juicer-scored", 1), min_mapq=0)


def test_duplicates_are_dropped_after_rows_that_have_no_pair_type():
    for no_type in ("12", "."):
        text = header(titles="") + pair(rest=no_type) + pair(rest="DD")
        assert read(text).total() == 1
        assert account()["dropped"]["duplicate"] == 1
