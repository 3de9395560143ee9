"""Each pairs file is read by the rules of its format: its header, its layout and its filters."""

import gzip
import io
import json
import sys
from pathlib import Path

import pytest
from pairs_files import LENGTHS, TITLES, account, convert, header, pair, pixels_of, write_sizes

from hicbalance import InputError
from hicbalance._formats.pairs import pieces

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning"),
]
MANY = 300  # More rows than choose a format.
ROWS = {
    "pairs": pair("chr1", 10_000, "chr2", 20_001),
    "validpairs": "r\tchr1\t10000\t+\tchr2\t20001\t-\t300\tf1\tf2\t42\t42\t\n",
    "juicer-long": "0 chr1 10000 3 16 chr2 20001 7 60 5M ACGTA 60 5M ACGTA r r\n",
    "juicer-medium": "r 0 chr1 10000 3 16 chr2 20001 7 60 60\n",
    "juicer-short": "0 chr1 10000 3 16 chr2 20001 7\n",
    "juicer-scored": "0 chr1 0 0 0 chr2 20000 1 1\n",
    "juicer-extra-short": "chr1 10000 chr2 20001\n",
    "fithic": "chr1\t5000\tchr2\t25000\t1\n",
    "bg2": "chr1\t0\t10000\tchr2\t20000\t30000\t1\n",
    "bedpe": "chr1\t9999\t10049\tchr2\t20000\t20050\tr\t60\t+\t-\n",
}


def read(text, **options):
    return convert(text, 10_000, **{"chromsizes": "sizes", **options})


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("name", ROWS)
def test_a_format_is_recognised_and_named(name, numbered):
    row = ROWS[name]
    if numbered:
        row = row.replace("chr", "")
        write_sizes({"1": 100_000, "2": 64_321})
    assert read(row * 3) == {(0, 12): 3}
    assert read(row * 3, format=name) == {(0, 12): 3}
    assert read(row) == {(0, 12): 1}
    assert account()["format"] == name


def test_the_format_is_in_the_table_and_the_json_and_can_be_overridden(cli):
    Path("in").write_text("chr1\t0\t10000\tchr2\t20000\t30000\t7\n")
    words = "convert", "in", "--chromsizes=sizes", "-r10kb", "-fo", "o.cool", "--no-balance"
    for flags, name, count in ((), "bg2", 7), (("--format", "BEDPE"), "bedpe", 1):
        ran = cli(*words, *flags, "--json=j.json")
        assert name in ran.out.splitlines()[1].split()
        assert json.loads(Path("j.json").read_text())["inputs"][0]["format"] == name
        assert pixels_of("o.cool") == {(0, 12): count}
    assert "--format is for pairs files" in cli("convert", "o.cool", "-ox", "--format=bg2").err


def test_the_contigs_decide_the_format_of_five_numbers():
    write_sizes({"1": 100_000, "2": 64_321})
    assert read("7 1 30000 2 50000\n") == {(2, 14): 1}
    assert read("1 30000 2 50000 7\n") == {(3, 15): 7}


def test_a_header_is_read_to_its_end_and_by_its_keys(monkeypatch):
    monkeypatch.setattr(pieces, "READ_BYTES", 1 << 16)
    lengths = {f"contig{k}": 5000 for k in range(7000)}
    copied = "".join(f"#samheader: @SQ\tSN:{name}\tLN:5000\tM5:{'0' * 32}\n" for name in lengths)
    command = "#samheader: @PG\tCL:pairtools select (chrom1 != chrom2) or (pos2 - pos1 > 1000)\n"
    prose = "# chrom2 pos2 chrom1 pos1 count\n#command: cut chrom2 pos2 chrom1 pos1 count\n"
    rows = pair("contig0", 1, "contig6999", 5000)
    text = header(lengths, copied + command + TITLES) + command + prose + rows
    assert convert(text + command + prose + rows, 5000) == {(0, 6999): 2}


def test_rows_may_lack_optional_fields():
    top = header(titles=TITLES + " mapq1 mapq2")
    rows = [pair(rest=rest) for rest in ("UU\t60\t60", "UU", "", "DD", "DD\t60\t60")]
    for first in rows:
        kept = 3 if "DD" in first else 3 + MANY
        assert read(top + first * MANY + "".join(rows)) == {(0, 2): kept}
    untitled = header(titles="") + rows[0] * MANY + "".join(rows)
    assert read(untitled) == {(0, 2): 3 + MANY}


@pytest.mark.parametrize("before", [2, MANY])
@pytest.mark.parametrize(
    ("top", "row", "later", "words"),
    [
        (header(), pair(), header(titles=TITLES + " count") + pair(rest="UU\t5"), "columns change"),
        (header(), pair(), pair(rest="UU\t5"), "further column"),
        ("", pair(rest=""), pair(rest="5"), "further column"),
        (header(titles=TITLES + " count"), pair(), pair(rest="UU\t5"), "further column"),
        (header(titles=TITLES + " count"), pair(rest="UU\t5"), header() + pair(), "columns change"),
        ("", ROWS["juicer-extra-short"], "chr1 5 chr2 9 5\n", "fithic, with a count"),
        ("", ROWS["juicer-short"], ROWS["juicer-scored"], "juicer-scored, with a count"),
        ("", "chr1\t5\t9\tchr2\t5\t9\n", ROWS["bg2"], "bg2, with a count"),
        ("chr1 pos1 chr2 pos2\n", "chr1 5 chr2 9\n", "chr1 pos1 chr2 pos2 count\n", "change"),
        ("", ROWS["fithic"], "chr1\t5000\tchr2\t5000\n", "score is missing"),
        ("", pair(), "r\tchr1\t5\t+\t1\t9\t-\n", "not a strand"),
        ("", ROWS["bedpe"], "chr1\t99\t0\tchr2\t99\t16\n", "before its start"),
        (header(), pair(), header({"chr3": 5}), "lacks 'chr3'"),
        ("#genome_assembly: a\n", pair(), "#genome_assembly: b\n", "'b' from here on"),
    ],
    ids=range(14),
)
def test_a_later_part_is_held_to_the_layout(top, row, later, words, before):
    text = top + row * before
    with pytest.raises(InputError, match=words) as refusal:
        read(text + later * 5, chromsizes=None if "chromsize" in top else "sizes")
    line = int(str(refusal.value).split("line ")[1].split(":")[0])
    assert 0 < line - text.count("\n") <= later.count("\n")


@pytest.mark.parametrize("before", [0, 2, MANY])
@pytest.mark.parametrize("name", ROWS)
def test_rows_that_run_together_are_refused(name, before):
    row = ROWS[name]
    with pytest.raises(InputError, match=f"line {before + 1}: two rows run together"):
        read(row * before + row[:-1] + row * 4)


def test_a_file_that_is_all_one_line_is_refused():
    with pytest.raises(InputError, match="line 5: two rows run together"):
        read(header() + pair()[:-1] + pair())


def test_a_header_that_runs_into_a_row_loses_nothing():
    assert read(header() + pair() + pair(rest="DD")[:-1] + header() + pair()) == {(0, 2): 2}


def test_juicers_fields_are_separated_by_any_white_space():
    assert read(ROWS["juicer-long"].replace(" 60 ", "\t60\t")) == {(0, 12): 1}


def test_rows_that_run_together_under_many_titles_are_refused():
    top = header(titles=TITLES + " a b c d e f g h i j k l")
    with pytest.raises(InputError, match="run together"):
        read(top + pair() * MANY + pair()[:-1] + pair())


@pytest.mark.parametrize("name", [name for name in ROWS if name.startswith("juicer-")][:3])
def test_juicers_positions_just_past_the_end_are_moved_there(name):
    row = ROWS[name]
    assert read(row + row.replace("20001", str(64_321 + 150))) == {(0, 12): 1, (0, 16): 1}
    assert account()["moved_to_end"] == 1
    with pytest.raises(InputError, match="line 2: the position 64,622 is past the end of 'chr2'"):
        read(row + row.replace("20001", str(64_321 + 301)))


def test_keep_brings_back_dropped_rows():
    text = header() + pair() + pair(rest="DD") + pair("!", 0, rest="NU")
    assert read(text).total() == 1
    assert read(text, keep="duplicate").total() == 2
    text = "0 chr1 5 3 16 chr1 90 3\n0 chr1 5 3 16 chr1 900 4\n"
    assert read(text, keep="duplicate").total() == 1
    assert read(text, keep=["duplicate", "same_fragment"]).total() == 2
    with pytest.raises(InputError, match="takes duplicate, same-fragment"):
        read(text, keep="unmapped")


@pytest.mark.slow
def test_keep_gives_juicers_total_on_a_real_file(corpus, monkeypatch):
    monkeypatch.setattr(pieces, "READ_BYTES", 1 << 20)
    data = (corpus.with_name("pairs") / "encode_juicer_short.txt.gz").read_bytes()
    names = {name.decode() for name in gzip.decompress(data).split()[1::4]}
    write_sizes(dict.fromkeys(names, 20_000_000))
    assert read(data).total() == 133_987
    assert read(data, keep="duplicate,same-fragment").total() == 310_081


def test_fragment_numbers_are_dummies_only_if_all_are():
    row = "0 chr1 5 0 16 chr1 90 0\n"
    first = row * MANY
    assert read(first).total() == MANY
    assert read(first + "0 chr1 5 0 16 chr1 900 2\n").total() == 1
    assert account()["dropped"]["same_fragment"] == MANY


def test_bedpe_counts_each_row_once():
    unmapped = ".\t-1\t-1\tchr2\t5\t55\tr\t0\t.\t+\n"
    assert read(unmapped + ROWS["bedpe"] * 2) == {(0, 12): 2}
    assert account()["dropped"]["unmapped"] == 1
    reads = "".join(
        f"chr1\t{x}\t{x + 50}\tchr2\t{3 * x}\t{3 * x + 50}\t60\n" for x in (7, 190, 811)
    )
    titles = "chrom1\tstart1\tend1\tchrom2\tstart2\tend2\tscore\n"
    assert read(reads) == {(0, 10): 3}
    assert read(titles + reads) == {(0, 10): 3}


def test_names_that_differ_in_case_are_not_merged():
    rows = pair("chr1A", 5, "chr1A", 9) + pair("chr1a", 5, "chr1a", 9)
    write_sizes({"chr1A": 1000})
    assert read(header({"chr1A": 1000, "chr1a": 1000}) + rows) == {(0, 0): 1}
    with pytest.raises(InputError, match="has both"):
        read(rows)
    assert read(rows.replace("chr1a", "CHR1A")) == {(0, 0): 2}


def test_a_tab_inside_a_cell_is_part_of_the_name():
    assert read('chr1,5,chr1,9\n"chr\t1",5,chr1,9\nchr1,"5\t",chr1,9\n') == {(0, 0): 2}


@pytest.mark.parametrize("name", ["a.hic", "a.cool"])
def test_a_pairs_file_may_have_any_name(cli, name):
    Path(name).write_text(header() + pair())
    assert cli("convert", name, "-r10kb", "-o", "o.cool", "--no-balance").code == 0
    assert pixels_of("o.cool") == {(0, 2): 1}


SAM = "r\t65\tchr1\t5\t60\t4M\tchr1\t9\t0\tACGT\tFFFF\n"


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty, so it holds no contacts"),
        (gzip.compress(b""), "is empty, so it holds no contacts"),
        (gzip.compress(b"BAM\x01\0\0"), "is a BAM file of alignments. Make pairs"),
        (f"@HD\tVN:1.6\n{SAM}", "pairtools parse"),
        (SAM, "is a SAM file"),
        ("@r\nACGT\n+\nFFFF\n", "is a FASTQ file"),
        ("1,5.5,.\t1,9,0\n", "is a dip-c contact file. Make pairs"),
        ("17\t17\t2\n0\t0\t5\n0\t1\t3\n", "GRAAL"),
        ("1\t1\t5\n", "hicbalance hicpro"),
        ("x 7 chr1 5 x chr2 9\n", "--columns 3,4,6,7."),
        ("x chr1 5 x chr2 9 4\n", "--columns 2,3,5,6. If a row has a count"),
        ("chr1 chr2 x 5 9\n", "no known format. It needs"),
        (pair("1", b="2"), "Spell them alike."),
        (pair(x=0) + pair() * MANY + pair(x=0), "line 1: a position is 0"),
        (pair(x=0) + pair(x=0), "line 1: a position is 0"),
        (pair() + pair(x="0.0") + pair(x="x") + pair(x=0), "line 2: a position is 0"),
    ],
    ids=range(16),
)
def test_a_refusal_names_the_real_cause(cli, monkeypatch, data, words, piped):
    data = data if isinstance(data, bytes) else data.encode()
    Path("in").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    ran = cli("convert", "-" if piped else "in", "--chromsizes=sizes", "-r10kb", "-o", "o.cool")
    (error,) = ran.errors
    assert words in error
    if words != "GRAAL":
        assert "cooler" not in error
    assert ("--columns" in error) == ("--columns" in words)


def test_a_line_of_many_commas_is_soon_found_not_to_be_pairs(cli):
    Path("a.cool").write_text("x," * 1000)
    assert "not an HDF5 file" in cli("convert", "a.cool", "-o", "o.cool").errors[0]


def test_closed_standard_input_is_refused(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "standard input is closed" in cli("convert", "-", "-o", "o.cool").errors[0]
    assert {path.name for path in Path().iterdir()} == {"sizes"}


def test_a_dash_is_refused_as_an_output(cli):
    Path("in").write_text(header() + pair())
    for words in (
        ("convert", "in", "-o", "-"),
        ("convert", "in", "-o", "o.mcool", "--json", "-"),
        ("match", "in", "--contacts=1", "-o", "-"),
    ):
        assert "standard output" in cli(*words).errors[0]
    assert {path.name for path in Path().iterdir()} == {"in", "sizes"}


def test_a_name_that_cooler_cannot_read_is_refused_unless_it_is_left_out():
    text = header(LENGTHS | {"contig_é": 500}) + pair() + pair(b="contig_é", y=5)
    with pytest.raises(InputError, match="Rename 'contig_é'"):
        convert(text)
    assert read(text) == {(0, 2): 1}


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ("chr1\tabout 100000\nchr2\t64321\n", "line 1: the length 'about 100000' is not a number"),
        ("chr1\t100000\nchr2\t64321\nTotal\t164321\n", "'Total', is the sum of the others"),
    ],
)
def test_a_row_of_sizes_is_neither_lost_nor_invented(sizes, cause):
    Path("sizes").write_text(sizes)
    with pytest.raises(InputError, match=cause):
        read(pair("chr2", 5, "chr2", 9))


def test_sizes_may_have_numbered_titles_and_two_equal_contigs():
    Path("sizes").write_text("Column 1\tColumn 2\nchr1\t50000\nchr2\t50000\n")
    assert read(pair(b="chr2")) == {(0, 7): 1}
