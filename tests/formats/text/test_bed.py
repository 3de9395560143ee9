"""Reading BED and bedGraph files, against cooler, bioframe and a clean file's result."""

import dataclasses
import gzip
import io
import re
import subprocess
import sys

import bioframe
import cooler.util
import numpy as np
import pandas as pd
import pytest
from maps import random_map, row_sums, stored, write_cool

from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError
from hicbalance._formats.text import table
from hicbalance._formats.text.bed import read_bed, read_bedgraph, read_view

GENOME = Genome(
    ("chr1", "chr2"),
    np.array([0, 3, 5]),
    np.array([0, 1000, 2000, 0, 1000]),
    np.array([1000, 2000, 2500, 1000, 2000]),
    1000,
)
CLEAN = "chr1\t500\t1500\t2\nchr1\t1500\t1750\t0.5\nchr2\t1000\t2000\t3\n"
MEANS = [2, 1.5, 0, 0, 3]
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "spaces": CLEAN.replace("\t", " "),
    "aligned": CLEAN.replace("\t", "   ").replace("chr", " chr"),
    "mixed": "chr1 500 1500 2\nchr1\t1500 1750 0.5 7\nchr2\t1000\t2000\t3\n",
    "commas": CLEAN.replace("\t", ", "),
    "semicolons": CLEAN.replace("\t", ";") + ";;;\n",
    "quotes": re.sub(r"(\S+)", r'"\1"', CLEAN),
    "track lines": 'browser hide all\ntrack name="a b" 1 2 3\n' + CLEAN + "track name=b\n",
    "comments": CLEAN + "#chr2\t0\t1000\t9\n",
    "empty rows": CLEAN.replace("\n", "\n\n \t\n"),
    "header": "Chrom\tchromStart\tchromEnd\tCN\n" + CLEAN,
    "header of R": "V1 V2 V3 V4\n" + CLEAN,
    "title": "Sample 2\n\nchrom\tstart\tend\tvalue\n" + CLEAN,
    "reordered": "value,end,start,chrom\n2,1500,500,chr1\n.5,1750,1500,chr1\n3,2000,1000,chr2\n",
    "index": ",chrom,start,end,cn\n0,chr1,500,1500,2\n1,chr1,1500,1750,.5\n2,chr2,1000,2000,3\n",
    "more columns": CLEAN.replace("\n", "\tan odd; name\t255,0,0\n"),
    "letter case": CLEAN.replace("chr", "Chr"),
    "floats": CLEAN.replace("1000", "1e+03").replace("1500", "1500.0"),
    "title alone": "Copy numbers\t\t\n\t\t\n" + CLEAN,
    "rule": "chrom\tstart\tend\tcn\n---\t---\t---\t--\n" + CLEAN,
    "thousands commas": re.sub(r"(\d)(\d{3})", r"\1,\2", CLEAN),
    "French": re.sub(r"(\d)(\d{3})", "\\1\xa0\\2", CLEAN).replace(".", ",").replace("\t", ";"),
    "past the end": CLEAN.replace("2000", "9" * 25) + "chr1\t3000\t4000\t7\n",
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "regions.bed"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def random_case(seed, write):
    """Variable bins, and intervals that overlap, nest, are empty and meet bin edges."""
    rng = np.random.default_rng(seed)
    edges = {f"c{k}": np.r_[0, rng.integers(1, 6, rng.integers(1, 40)).cumsum()] for k in range(4)}
    bins = pd.concat(
        [pd.DataFrame({"chrom": c, "start": e[:-1], "end": e[1:]}) for c, e in edges.items()],
        ignore_index=True,
    )
    offsets = np.cumsum([0] + [len(e) - 1 for e in edges.values()])
    genome = Genome(tuple(edges), offsets, bins.start.to_numpy(), bins.end.to_numpy(), None)
    rows = []
    for chrom in rng.choice(list(edges), 8):
        start, end = np.sort(rng.integers(0, edges[chrom][-1] + 1, 2))
        end = start if rng.random() < 0.2 else end
        rows.append((str(chrom), start, end, rng.choice([0, 1e-9, 0.1, 1e9])))
    frame = pd.DataFrame(rows, columns=["chrom", "start", "end", "value"])
    return bins, genome, frame, write(frame.to_csv(sep="\t", header=False, index=False))


@pytest.mark.parametrize("seed", range(25))
def test_covered_bins_are_those_that_cooler_blacklists(seed, write):
    bins, genome, frame, path = random_case(seed, write)
    grouped = bins.groupby("chrom")
    expected = np.zeros(len(bins), bool)
    for region in zip(frame.chrom, frame.start, frame.end, strict=True):
        expected[cooler.util.bedslice(grouped, grouped.end.max(), region).index] = True
    np.testing.assert_array_equal(read_bed(path).covered(genome), expected)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # bioframe on recent pandas
@pytest.mark.parametrize("seed", range(15))
def test_means_agree_with_bioframe_and_zeros_are_exact(seed, write):
    bins, genome, frame, path = random_case(seed, write)
    pairs = bioframe.overlap(bins.assign(bin=bins.index), frame, how="inner")
    bases = np.minimum(pairs.end, pairs.end_) - np.maximum(pairs.start, pairs.start_)
    total = np.bincount(pairs.bin, bases * pairs.value_, len(bins))
    expected = total / np.maximum(np.bincount(pairs.bin, bases, len(bins)), 1)
    np.testing.assert_allclose(read_bedgraph(path).averaged(genome), expected, rtol=1e-12)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_gives_the_clean_result(form, pack, write):
    path = write(pack(FORMS[form].encode()))
    assert read_bedgraph(path).averaged(GENOME).tolist() == MEANS
    assert read_bed(path).covered(GENOME).tolist() == [mean > 0 for mean in MEANS]
    assert read_bed(path).unknown(GENOME) is None


def tabled(header, row, separator="\t"):
    """Rewrite the clean rows. `row` has their fields as c, s, e and v, and their number as k."""
    fields = [dict(zip("csev", line.split(), strict=True)) for line in CLEAN.splitlines()]
    rows = [row.format(k=k, **values) for k, values in enumerate(fields, 1)]
    return "\n".join([header, *rows, ""]).replace(" ", separator)


# Contigs that are numbers make a shifted row look sound.
NUMBERED = dataclasses.replace(GENOME, names=("1", "2"))
HEADED = [
    ("id chrom start end cn", "{k} {c} {s} {e} {v}"),
    ("chrom start end id coverage", "{c} {s} {e} {k} {v}"),
    ("cn chrom from to", "{v} {c} {s} {e}"),
    ("#bin chrom chromStart chromEnd name score", "585 {c} {s} {e} {k} {v}"),
    ("#chrom start end id cn", "{c} {s} {e} {k} {v}"),
    ("seqnames start end width strand score", "{c} {s} {e} 1000 * {v}"),  # GRanges
    ('"chrom" "start" "end" "cn"', '"{k}7" {c} {s} {e} {v}'),  # write.table
    ('"" "V1" "V2" "V3" "V4"', '"{k}" {c} {s} {e} {v}'),  # write.csv
    ("V1 V2 V3 V4 V5", "{c} {s} {e} {v} 9"),
    ("X chr start end depth", "{k} {c} {s} {e} {v}"),
    ("index chrom start end value cn", "{k} {c} {s} {e} {v} 9"),
    ("chromosome start end gene log2 cn depth probes", '{c} {s} {e} "A,5,7" -0.3 {v} 31.5 8'),
    ("ID chrom loc.start loc.end num.mark copy.number", "tumour {c} {s} {e} 12 {v}"),
    ("Sample Chromosome End_Position Start_Position Total_CN", "7 {c} {e} {s} {v}"),
    ("chrom start end call level", "{c} {s} {e} gain {v}"),
]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize("genome", [GENOME, NUMBERED])
@pytest.mark.parametrize(("header", "row"), HEADED)
def test_a_header_places_the_columns(header, row, genome, separator, write):
    text = tabled(header, row, separator)
    path = write(re.sub(r"chr(?=\d)", "", text) if genome is NUMBERED else text)
    assert read_bedgraph(path).averaged(genome).tolist() == MEANS
    assert read_bed(path).covered(genome).tolist() == [mean > 0 for mean in MEANS]


@pytest.mark.parametrize("seed", range(12))
def test_a_frame_saved_by_pandas_in_any_order(seed, write):
    rng = np.random.default_rng(seed)
    frame = pd.read_table(io.StringIO(CLEAN.replace("chr", "")), header=None)
    if seed % 4:
        frame = frame.set_axis(["chrom", "start", "end", "cn"], axis=1).assign(id=7, gc=0.4, baf=1)
        frame = frame[rng.permutation(frame.columns)]
    text = frame.to_csv(sep=",\t;"[seed % 3], index=bool(seed % 2) or not seed % 4)
    assert read_bedgraph(write(text)).averaged(NUMBERED).tolist() == MEANS


@pytest.mark.parametrize(
    "above",
    [
        "Regions to start with\n",
        "# columns: chrom start end\n",
        "# Format chrom start end\n",
        "# start and end positions\n",
        "# the end and the start of each region\n",
        "chrom\tstart\tend\n",
        "chrom\tstart\tend\tcn\nname\tbp\tbp\tcopies\n",
    ],
)
def test_prose_and_units_move_no_column(above, write):
    assert read_bedgraph(write(above + CLEAN)).averaged(GENOME).tolist() == MEANS


def test_joined_tables_repeat_their_header(write):
    text = tabled("id chrom start end cn", "{k} {c} {s} {e} {v}")
    assert read_bedgraph(write(2 * text)).averaged(GENOME).tolist() == MEANS


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("chrom start end depth ratio", "{c} {s} {e} 30 {v}", ["ratio", "Ratio", 5, "5"]),
        ("chrom start end log2", "{c} {s} {e} {v}", ["log2", 4]),
        ("id chrom start end", "{v} {c} {s} {e}", ["id", 1]),
        ("chrom start end cn cn", "{c} {s} {e} 1 {v}", [5]),
        ("chromosome start end gene depth log2 ratio", "{c} {s} {e} - 9 0.1 {v}", ["ratio"]),
        (  # ichorCNA
            "ID chrom start end num.mark seg.median.logR copy.number call Corrected_Copy_Number",
            "a {c} {s} {e} 9 -0.1 2 NEUT {v}",
            ["Corrected_Copy_Number", "corrected copy number"],
        ),
        ("", "{c} {s} {e} label {v}", [5]),
    ],
)
def test_an_unclear_profile_must_be_chosen(header, row, columns, write):
    path = write(tabled(header, row))
    with pytest.raises(InputError, match="targets_column=") as refusal:
        read_bedgraph(path)
    assert all(repr(title) in str(refusal.value) for title in header.split())
    for column in columns:
        assert read_bedgraph(path, column).averaged(GENOME).tolist() == MEANS


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        (CLEAN, "cn", "'cn' fits no column. It has no header and 4 columns"),
        (CLEAN, 5, "'5' fits no column"),
        ("1;0;9;0,5\n1;9;20;1.820\n", None, "line 2: the point in 1.820 may separate thousands"),
        (CLEAN, 0, "'0' fits no column"),
        (CLEAN, 3, "is a column of coordinates"),
        ("chrom start end cn\n" + CLEAN, "depth", "fits no column.* 4 'cn'"),
        ("chrom start end cn CN\n1 0 9 2 3\n", "Cn", "fits 2 columns"),
        ("chrom start end gene cn n\n1 0 9 a 2 7\n1 9 20 2 7\n", None, "line 3: it has 5 columns"),
        ("chrom,start,end,cn\n1,0,9,2\n1,9,20,2,5\n", None, "line 3: it has 5 columns under 4"),
        (
            "ID chrom start end cn\na 1 0 9 2\na 2 0 9 2\nb 1 5 9 3\n",
            None,
            "line 4: the sample 'b'",
        ),
        (  # Control-FREEC gives no ends.
            "Chromosome Start Ratio MedianRatio CopyNumber\n1 1 1 1 2\n",
            "CopyNumber",
            "no column is named 'end'.* 3 'Ratio'",
        ),
    ],
)
def test_a_column_is_never_guessed(text, column, cause, write):
    with pytest.raises(InputError, match=cause):
        read_bedgraph(write(text), column)


def test_bins_out_of_order_are_refused(write):
    backwards = dataclasses.replace(GENOME, starts=GENOME.starts[::-1], ends=GENOME.ends[::-1])
    with pytest.raises(InputError, match="not in the order of their coordinates"):
        read_bed(write(CLEAN)).covered(backwards)


@pytest.mark.parametrize("content", ["", "\n", "track name=x\n", "chrom\tstart\tend\n"])
def test_an_empty_file_covers_nothing(content, write):
    intervals = read_bed(write(content))
    assert not intervals.covered(GENOME).any()
    assert not intervals.averaged(GENOME).any()
    assert intervals.unknown(GENOME) is None


@pytest.mark.parametrize("before", [0, 1, 30])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("chr1\t0\t10\t-1", "value '-1' is negative"),
        ("chr1\t0\t10\tinf", "value 'inf' is not a finite"),
        ("chr1\t0\t10\tNaN", "value 'NaN' is not a finite"),
        ("chr1\t0\t10\t1,500", "decimal point"),
        ("chr1\t0\t10", "value is missing"),
        ("chr1\t\t10\t20\t1", "start is missing"),
        ("\t0\t10\t1", "chromosome is missing"),
        ("chr1\tNA\tNA\tNA", "start 'NA' is not a number"),
        ("chr1\t-5\t10\t1", "start '-5' is negative"),
        ("chr1\t0.5\t10\t1", "not a plain whole number"),
        ("chr1\t1.000\t2.000\t1", "not a plain whole number"),
        ("chr1\t0\t12,00\t1", "is not a number"),
        ("chr1\t20\t10\t1", "end, 10, is before the start, 20"),
        ("#N/A\tx\t10\t1", "start 'x' is not a number"),
        ("chr1:0-10", "start is missing"),
    ],
)
def test_a_damaged_row_is_named_wherever_it_is(row, cause, before, write, monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CHARACTERS", 100)
    sound_row = "chr1\t0\t10\t1\n"
    path = write("# note\n" + sound_row * before + row + "\n" + CLEAN)
    with pytest.raises(InputError, match=f"regions.bed, line {before + 2}: .*{cause}"):
        read_bedgraph(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ("Some words of prose\n", "no row of chromosome, start, end"),
        ("Two words\n\n", "no row of chromosome, start, end"),
        ("chrY\n\n" + CLEAN, "line 1: the start is missing"),
        ("chr1 500\n\n" + CLEAN, "line 1: the end is missing"),
        ("chrom start end\n7 1 500 1500\n", "row names"),
        ("chrom start length\nchr1 500 1000\n", "no column is named 'end'.* 3 'length'"),
    ],
)
def test_other_files_are_refused(content, cause, write):
    with pytest.raises(InputError, match=cause):
        read_bed(write(content))


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match=r"absent\.bed: cannot be read"):
        read_bed(tmp_path / "absent.bed")


def test_unknown_contigs_give_one_warning(write):
    intervals = read_bedgraph(write(CLEAN + "".join(f"un{k}\t0\t9\t1\n" for k in range(5))))
    assert re.search(r"5 of 8 .* 'un0', 'un1', 'un2' and 2 more", intervals.unknown(GENOME))
    assert intervals.averaged(GENOME).tolist() == MEANS


@pytest.mark.parametrize("method", ["covered", "averaged"])
def test_no_matching_contig_shows_both_spellings(method, write):
    intervals = read_bedgraph(write(CLEAN.replace("chr", "")))
    with pytest.raises(InputError, match="It has '1', '2'; the map has 'chr1', 'chr2'"):
        getattr(intervals, method)(GENOME)


def test_contigs_that_differ_only_in_case_stay_apart(write):
    genome = Genome(("ab", "none", "AB"), np.array([0, 1, 1, 2]), np.zeros(2, int), np.r_[9, 9], 9)
    intervals = read_bed(write("AB 0 5\nAb 0 5\nnone 0 5\n"))
    assert intervals.covered(genome).tolist() == [False, True]
    assert "'Ab'" in intervals.unknown(genome)


def test_many_contigs_with_offsets_beyond_32_bits(write):
    count = 50_000
    size = np.int32(10**6)
    starts = np.tile(np.arange(4, dtype=np.int32) * size, count)
    names = tuple(f"s{k}" for k in range(count))
    genome = Genome(names, np.arange(count + 1) * 4, starts, starts + size, int(size))
    path = write("".join(f"s{k}\t{size}\t{3 * size}\t{k}\n" for k in reversed(range(count))))
    expected = np.outer(np.arange(count), [0, 1, 1, 0]).ravel()
    np.testing.assert_array_equal(read_bedgraph(path).averaged(genome), expected)


def test_importing_the_reader_leaves_pandas_out():
    code = "import sys, hicbalance._formats.text.bed; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_command_stores_the_clean_files_weights(tmp_path, write, cli):
    matrix = random_map(60)
    profile = np.repeat([2, 3, 1], 20)
    path = write_cool(tmp_path / "a.cool", matrix)
    rows = [f"{k} chr1 {k * 1000} {k * 1000 + 1000} 30 {cn}\n" for k, cn in enumerate(profile)]
    targets = write("id chrom start end depth ratio\n" + "".join(rows))
    assert "--targets-column" in cli("cool", path, "--targets", targets).errors[0]
    assert cli("cool", path, "--targets", targets, "--targets-column", "ratio").code == 0
    weights = stored(path)[0]
    shares = row_sums(matrix, weights) / profile[np.isfinite(weights)]
    np.testing.assert_allclose(shares, shares[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "view"),
    [
        ("chr1 0 1500 p\nchr1 1500 2500 q\n", {"p": (0, 2), "q": (1, 3)}),
        (
            "chr1 0 1000\nchr1 1000 2500\nchr2 0 2000\n",
            {"chr1:0-1000": (0, 1), "chr1:1000-2500": (1, 3), "chr2": (3, 5)},
        ),
    ],
)
def test_a_view_names_runs_of_bins(tmp_path, text, view):
    path = tmp_path / "view.bed"
    path.write_text(text)
    spelled = {name.replace("chr2", "chr2:0-2000"): bins for name, bins in view.items()}
    assert read_view(path, GENOME) == spelled
    assert read_view(pd.read_csv(path, sep=" ", header=None), GENOME) == view


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1 0 1000 p\nchr3 0 1000 q\n", "line 2: the map has no 'chr3'"),
        ("chr1 0 1000 p\nchr2 0 2001 q\n", "line 2: the region is empty, or reaches past"),
        ("chr1 0 1000 p\nchr2 5 5 q\n", "line 2: the region is empty"),
        ("chr1 0 1000 p\nchr2 0 9 q\nchr1 999 2000 r\n", "line 3: the region overlaps"),
        ("chr1 0 1000 p\nchr2 0 1000 p\n", "line 2: the name 'p' is used twice"),
        ("# nothing\n", "has no region"),
    ],
)
def test_a_faulty_view_is_refused(tmp_path, text, message):
    path = tmp_path / "view.bed"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_view(path, GENOME)
