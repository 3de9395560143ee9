"""Converting pairs files, against a plain count in Python."""

import bz2
import gzip
import io
import json
import lzma
import math
import os
import struct
import sys
import zlib
from collections import Counter
from pathlib import Path

import cooler
import lz4.frame
import numpy as np
import pytest
from hics import write_hic
from pairs_files import convert, pixels_of

import hicbalance
from hicbalance._formats.pairs import pieces

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
LENGTHS = {"chr2": 5000, "1": 3001, "01": 999, "NA": 700, "a_long_scaffold_name.1": 123_456_789}
SIZES = "".join(f"{name}\t{length}\n" for name, length in LENGTHS.items())
HEADER = "## pairs format v1.0\n#genome_assembly: toy\n" + "".join(
    f"#chromsize: {line}\n" for line in SIZES.splitlines()
)
COLUMNS = "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2 pair_type mapq1 mapq2\n"
# Each format has a template for a row, and the rules that apply to it by default. In a template,
# a and b are the contigs, x and y the positions, p and q the qualities, and f and g the fragments.
FORMATS = {
    "pairs": ("{id}\t{a}\t{x}\t{b}\t{y}\t+\t-\t{kind}\t{p}\t{q}", {"duplicate"}),
    "pairsam": ('{id}\t{a}\t{x}\t{b}\t{y}\t+\t-\t{kind}\t"r\x19!\t"q', {"duplicate"}),
    "hicpro": ("{id}\t{a}\t{x}\t+\t{b}\t{y}\t-\t300\tf1\tf2\t{p}\t{q}\t", set()),
    "long": ("0 {a} {x} {f} 16 {b} {y} {g} {p} 5M ACGT {q} 5M ACGT r r", {"mapq", "fragment"}),
    "medium": ("r 0 {a} {x} {f} 16 {b} {y} {g} {p} {q}", {"mapq", "fragment"}),
    "short": ("0 {a} {x} {f} 16 {b} {y} {g}", {"fragment"}),
    "scored": ("0 {a} {x} {f} 16 {b} {y} {g} {score}", {"fragment", "score"}),
    "extra short": ("{a} {x} {b} {y}", set()),
}


def random_rows(seed, size=400):
    rng = np.random.default_rng(seed)
    names = [*LENGTHS, "!", "chrUn"]
    shares = [0.4, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05]

    def position_on(contig):
        """Favour the ends of the contig and of a bin."""
        length = LENGTHS.get(contig, 50)
        choices = [1, 1000, 1001, length, *rng.integers(1, length + 1, 4)]
        return min(int(rng.choice(choices)), length)

    for number in range(size):
        first, second = rng.choice(len(names), 2, p=shares)
        row = {"a": names[first], "b": names[second]}
        row["x"] = position_on(row["a"])
        row["y"] = position_on(row["b"])
        row.update(zip("pqfg", rng.integers(0, 4, 4).tolist(), strict=True))
        row["kind"] = rng.choice(["UU", "LL", "DD", "RU"])
        row["score"] = rng.choice(["1", "0.25", "2.5e1", "0"])
        # One read name looks like a comment, and the others shift the fields by varying amounts.
        row["id"] = "#r" if number == 7 else "r".ljust(number % 19 + 1, "r")
        yield row


def count(rows, rules, size=1000, origin=1, lengths=LENGTHS):
    """Bin the rows in plain Python. `rules` names the filters, and "score" if it is a count."""
    first_bins = {}
    bins = 0
    for name, length in lengths.items():
        first_bins[name] = bins
        bins += math.ceil(length / size)

    pixels = Counter()
    for row in rows:
        if row["a"] not in lengths or row["b"] not in lengths:
            continue
        if "duplicate" in rules and row["kind"] == "DD":
            continue
        if "mapq" in rules and min(row["p"], row["q"]) == 0:
            continue
        if "fragment" in rules and row["a"] == row["b"] and row["f"] == row["g"]:
            continue
        bin1 = first_bins[row["a"]] + (int(row["x"]) - origin) // size
        bin2 = first_bins[row["b"]] + (int(row["y"]) - origin) // size
        contacts = float(row["score"]) if "score" in rules else 1
        if contacts:
            pixels[min(bin1, bin2), max(bin1, bin2)] += contacts
    return pixels


def bgzf(data, size=700, end=True):
    parts = [data[at : at + size] for at in range(0, len(data), size)]
    if end:
        parts.append(b"")
    out = b""
    for part in parts:
        packed = zlib.compress(part, wbits=-15)
        out += b"\x1f\x8b\x08\x04" + bytes(6) + b"\6\0BC\2\0" + struct.pack("<H", len(packed) + 25)
        out += packed + struct.pack("<II", zlib.crc32(part), len(part))
    return out


def text_of(rows, name="pairs"):
    return "".join(FORMATS[name][0].format(**row) + "\n" for row in rows)


@pytest.fixture(autouse=True)
def small_pieces_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1500)  # Many lines then cross pieces.
    monkeypatch.setattr(pieces, "READ_BYTES", 1 << 16)
    Path("sizes").write_text(SIZES)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bgzf])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_a_plain_count(name, pack):
    rows = list(random_rows(len(name)))
    found = convert(pack(text_of(rows, name).encode()), 100_000, chromsizes="sizes")
    assert found == count(rows, FORMATS[name][1], 100_000)
    (account,) = cooler.Cooler("o.cool").info["metadata"]["inputs"]
    assert account["rows"] == len(rows)
    assert account["kept"] + sum(account["dropped"].values()) == len(rows)


ROWS = list(random_rows(0))
CLEAN = HEADER + COLUMNS + text_of(ROWS)
BODY = CLEAN.index(COLUMNS) + len(COLUMNS)
FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "spaces": CLEAN.replace("\t", " "),
    "aligned": CLEAN.replace("\t", "   "),
    "commas": CLEAN.replace("\t", ", "),
    "semicolons": CLEAN.replace("\t", ";"),
    "quotes": CLEAN.replace("\tchr2\t", '\t"chr2"\t').replace("DD", '"DD"'),
    "one row with spaces": CLEAN[:BODY] + CLEAN[BODY:].replace("\t", " ", 9),
    "numbers as R writes them": CLEAN.replace("\t1000\t", "\t1e+03\t").replace(
        "\t1001\t", "\t1001.0\t"
    ),
    "letter case": CLEAN[:BODY] + CLEAN[BODY:].replace("chr2", "CHR2").replace("DD", "dd"),
    "titles without a mark": "Sample 3, lane 1\n" + CLEAN.replace("#columns: ", ""),
    "hickit's sizes": CLEAN.replace("#chromsize:", "#chromosome:"),
    "grouped digits": CLEAN.replace("\t1001\t", "\t1\xa0001\t"),
    "the header again": CLEAN + HEADER + COLUMNS,
    "gzip padded with zeros": gzip.compress(CLEAN.encode()) + bytes(70_000),
    "zeros between members": bgzf(CLEAN[:5000].encode()) + bytes(9) + bgzf(CLEAN[5000:].encode()),
    **{
        f"two streams of {pack.__name__}": bytes(4).join(
            pack.compress(part.encode()) for part in (CLEAN[:5000], CLEAN[5000:])
        )
        for pack in (bz2, lzma, lz4.frame)
    },
    "a space after the type": CLEAN.replace("DD", "DD "),
    "a space before the type": CLEAN.replace("DD", " DD"),
    "a hard space after the type": CLEAN.replace("DD", "DD\xa0"),
    "empty fields at the end": CLEAN.replace("\n", "\t\t\n"),
    "gzip after BGZF": bgzf(CLEAN[:5000].encode()) + gzip.compress(CLEAN[5000:].encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_pairs_file_as_people_save_it(form):
    assert convert(FORMS[form], 100_000) == count(ROWS, {"duplicate"}, 100_000)
    assert cooler.Cooler("o.cool").info["genome-assembly"] == "toy"


def test_min_mapq_drops_rows():
    assert convert(CLEAN, min_mapq=1) == count(ROWS, {"duplicate", "mapq"})


def test_positions_may_count_from_zero():
    rows = [row | {"x": row["x"] - 1, "y": row["y"] - 1} for row in ROWS]
    assert convert(HEADER + text_of(rows), zero_based=True) == count(ROWS, {"duplicate"})


def test_columns_may_come_in_any_order():
    text = "".join("{y},x,{b},{score},{a},{x}\n".format(**row) for row in ROWS)
    assert convert(text, columns=[5, 6, 3, 1, 4], chromsizes="sizes") == count(ROWS, {"score"})


def test_a_fasta_index_chooses_and_orders_the_contigs():
    Path("fai").write_text("".join(f"{n}\t{LENGTHS[n]}\t6\t60\t61\n" for n in ("1", "chr2")))
    assert convert(CLEAN, chromsizes="fai") == count(
        ROWS, {"duplicate"}, lengths={"1": 3001, "chr2": 5000}
    )


def test_dummy_fragment_numbers_drop_nothing():
    dummies = [row | {"f": 0, "g": 0} for row in ROWS]
    assert convert(text_of(dummies, "short"), chromsizes="sizes") == count(ROWS, set())


@pytest.mark.parametrize(
    ("titles", "template", "columns", "drops"),
    [
        ("count,chr2,pos2,chr1,pos1", "{score},{b},{y},{a},{x}", None, {"score"}),
        (",chr1,pos1,chr2,pos2,Score", "7,{a},{x},{b},{y},{score}", None, {"score"}),
        ("Chrom 1\tChrom 2\tPos 1\tPos 2", "{a}\t{b}\t{x}\t{y}", None, set()),
        ("chr1 start1 chr2 start2", "{a} {x} {b} {y}", None, set()),
        ("chr1 pos1 chr2 pos2 distance", "{a} {x} {b} {y} 50", "1,2,3,4", set()),
        ("", "r {a} {x} {b} {y}", None, set()),
        ("", "r {a} 1 {b} 1 + - {kind} {x} {y}", "2,9,4,10", {"duplicate"}),
    ],
)
def test_titles_and_chosen_columns(titles, template, columns, drops):
    text = "\n".join([titles, *(template.format(**row) for row in ROWS)])
    assert convert(text, 10**5, chromsizes="sizes", columns=columns) == count(ROWS, drops, 10**5)


def test_one_quality_for_both_sides_and_a_comma_in_a_name():
    text = (HEADER + COLUMNS.replace("mapq1 mapq2", "mapq") + text_of(ROWS)).replace("NA", "N,A")
    rows = [row | {"q": 1} for row in ROWS]
    assert convert(text, 10**5, min_mapq=1) == count(rows, {"duplicate", "mapq"}, 10**5)


def test_sizes_from_a_pipe_serve_every_pairs_file():
    for name in "ab":
        Path(name).write_text(text_of(ROWS))
    out, into = os.pipe()
    with os.fdopen(out), os.fdopen(into, "w") as pipe:
        pipe.write(SIZES)
        pipe.close()
        options = {"resolutions": 10**5, "chromsizes": f"/dev/fd/{out}", "balance": False}
        hicbalance.convert(["a", "b"], "o.cool", **options)
    assert pixels_of("o.cool") == count(ROWS * 2, {"duplicate"}, 10**5)


LINE = CLEAN.count("\n") + 1
ROW = "r\tchr2\t5\tchr2\t{}\t+\t-\tUU\t1\t1\n"


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        (CLEAN + ROW.format(5001) + text_of(ROWS), [], f"line {LINE}: the position 5,001 is past"),
        (
            CLEAN + ROW.format(0) + text_of(ROWS),
            [],
            f"line {LINE}: a position is 0. If they count from 0",
        ),
        (CLEAN + ROW.format(5000), ["--zero-based"], "past the end"),
        (CLEAN + ROW.format("7.5") + ROW.format(0), [], f"line {LINE}: the position '7.5' is not"),
        (CLEAN + ROW.format("."), [], f"line {LINE}: the position '.' is not a number"),
        (CLEAN + "r\tchr2\t5\n" + text_of(ROWS), [], f"line {LINE}: the contig is missing"),
        (CLEAN + "r\tchr2\t5\tchr2\t12", [], f"line {LINE}: the last row is cut short"),
        (CLEAN + "r\tchr2\t5\tchr2\t12\n", [], f"line {LINE}: the row is cut short"),
        (HEADER + text_of(ROWS, "hicpro") + "r\t1\t5\t+\t1\t12\n", [], "the row is cut short"),
        (HEADER + "r\tchr2\n" + text_of(ROWS), [], "line 8: the position is missing"),
        (HEADER + "r\t1\tNA\t1\tNA\n" + text_of(ROWS), [], "line 8: the position 'NA'"),
        (CLEAN + CLEAN.replace("mapq", "frag"), ["--min-mapq", 2], "the columns change here"),
        (HEADER + "chr1 pos1 chr2 pos2 distance\nchr2 1 chr2 9 8\n", [], "--columns"),
        (b"BZh91AY", ["--chromsizes", "sizes"], "packed by bzip2"),
        (b"", ["--chromsizes", "sizes"], "is empty"),
        ("1,5,.\t1,9,0\n", ["--chromsizes", "sizes"], "a dip-c contact file"),
        (CLEAN + "#chromsize: chr2 6000\n", [], "a second one"),
        (gzip.compress(CLEAN.encode())[:-9], [], "cut short"),
        (bgzf(CLEAN.encode(), end=False), [], "cut short"),
        (bgzf(CLEAN.encode())[:-40], [], "cut short"),
        (HEADER, [], "a header and no rows"),
        (CLEAN.encode("utf-16"), [], "UTF-8"),
        (text_of(ROWS), [], "no sizes in its header. Give them with --chromsizes"),
        (HEADER + ROW.format(9).replace("chr2", "2"), [], "has '2', and the sizes have 'chr2'"),
        (HEADER + ROW.format(9).replace("UU", "DD"), [], "(duplicate 1)"),
        ("1\t55\t0\t1\t88\t16\n", ["--chromsizes", "sizes"], "--columns 1,2,4,5."),
        *((pack.compress(CLEAN.encode())[:-9], [], "cut short") for pack in (bz2, lzma, lz4.frame)),
        *(
            (pack.compress(CLEAN.encode()) + b"\0\0a damaged stream", [], "damaged")
            for pack in (gzip, bz2, lzma, lz4.frame)
        ),
        (text_of(ROWS, "short"), ["--min-mapq", 30], "no mapping qualities"),
        (CLEAN, ["--columns", "1,2,3"], "--columns takes"),
        (CLEAN.replace("5000", "5500", 1), ["--chromsizes", "sizes"], "different assemblies"),
        (CLEAN, ["-r", "2Mb"], "a .cool holds one resolution"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) and len(value) < 99 else "",
)
def test_bad_input_gets_one_line_and_no_output(cli, data, flags, words):
    Path("in").write_bytes(data if isinstance(data, bytes) else data.encode())
    ran = cli("convert", "in", "-r", "1Mb", "-o", "o.cool", *flags)
    assert ran.code > 0
    assert len(ran.errors) == 1
    assert words in ran.errors[0]
    assert {path.name for path in Path().iterdir()} == {"in", "sizes"}


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_gives_a_count_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    data = (HEADER + text_of(ROWS[:60])).encode()
    for _ in range(25):
        damaged = bytearray(data)
        for at in rng.integers(len(HEADER), len(data), 2):
            damaged[at : at + rng.integers(3)] = (
                rng.choice([*b'\t\n\r "#!-.e9\xff'], rng.integers(3)).astype("u1").tobytes()
            )
        try:
            total = convert(bytes(damaged), 10**6).total()
        except hicbalance.InputError:
            continue
        assert total == cooler.Cooler("o.cool").info["metadata"]["inputs"][0]["kept"]
        assert abs(total - count(ROWS[:60], {"duplicate"}).total()) <= 4


def test_a_pipe_and_any_threads_or_memory_give_the_same_bytes(cli, monkeypatch):
    rows = list(random_rows(1, 3000))
    data = bgzf(text_of(rows, "scored").replace(" 0.25", " 0.1").encode())
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        command = "convert - --chromsizes sizes -r 1Mb -o o.cool -f --no-balance"
        assert cli(*command.split(), "-p", threads).code == 0
        found.append(pixels_of("o.cool"))
        monkeypatch.setattr("hicbalance._contacts.budget.spare_bytes", lambda _: 0)
    assert found[0] == found[1]


def test_inputs_of_any_kind_are_summed_and_accounted_for(cli):
    other = list(random_rows(5))
    Path("a.pairs").write_text(CLEAN)
    Path("b.pairs").write_text(HEADER + text_of(other))
    Path("c.pairs").write_text("".join(reversed(HEADER.splitlines(True))) + text_of(other))
    assert cli("convert", "b.pairs", "-r", "50kb", "-o", "b.cool", "--no-balance").code == 0
    for second in ("b.pairs", "c.pairs", "b.cool"):
        ran = cli("convert", "a.pairs", second, "-r", "100kb", "-o", "o.cool", "-f", "--json", "j")
        assert pixels_of("o.cool") == count(ROWS + other, {"duplicate"}, 100_000)
        accounts = json.loads(Path("j").read_text())["inputs"]
        pairs_files = 1 if second == "b.cool" else 2
        assert [each["rows"] for each in accounts] == [400] * pairs_files
        assert ran.out.splitlines()[1].split()[:3] == ["a.pairs", "400", str(accounts[0]["kept"])]
    ran = cli("convert", "a.pairs", write_hic(Path("c.hic")), "-r", 1000, "-o", "p.cool")
    assert "its chromosome 1 is 'one', not 'chr2'" in ran.errors[0]
    assert "named twice" in cli("convert", "a.pairs", "a.pairs", "-o", "p.mcool").errors[0]
    assert "for pairs files" in cli("convert", "b.cool", "--zero-based", "-o", "p.cool").err


def test_resolutions_need_not_divide_each_other():
    Path("in").write_text(CLEAN)
    hicbalance.convert("in", "o.mcool", resolutions="200kb,0.5Mb", balance=False)
    for size in (200_000, 500_000):
        table = cooler.Cooler(f"o.mcool::/resolutions/{size}").pixels()[:]
        assert {(i, j): n for i, j, n in table.to_numpy()} == count(ROWS, {"duplicate"}, size)


# For each real file, these are its columns, lettered as in `FORMATS`, and the options it needs.
REAL = {
    "human_4dn.pairs.gz": ("- a x b y", {}),
    "human_4dn_portal.pairs.gz": ("- a x b y", {}),
    "mosquito_pairtools.pairs": ("- a x b y", {}),
    "hicstuff_unsorted.pairs": ("- a x b y", {}),
    "metagenome_zero_based.pairs.gz": ("- a x b y", {"zero_based": True}),
    "human_no_header.pairs.gz": ("- a x b y", {}),
    "mock_duplicates.pairs": ("- a x b y - - kind", {}),
    "mock_unflipped.pairs": ("- a x b y", {}),
    "mock_mapq.pairs": ("- a x b y", {}),
    "assembly_cphasing.pairs": ("- a x b y", {}),
    "human_hicpro_allValidPairs": ("- a x - b y", {}),
    "mock.validPairs": ("- a x - b y", {}),
    "human_juicer_long.txt": ("- a x f - b y g p - - q", {}),
    "human_juicer_medium.txt": ("- - a x f - b y g p q", {}),
    "encode_juicer_short.txt.gz": ("- a x f - b y g", {}),
    "human_six_columns.txt.gz": ("a x - b y", {"columns": "1,2,4,5"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_pairs_files(corpus, name, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1 << 18)
    data = (corpus.with_name("pairs") / name).read_bytes()
    (fields, options) = REAL[name]
    lines = (gzip.decompress(data) if name.endswith("gz") else data).decode().splitlines()
    rows = [
        dict(zip(fields.split(), line.split(), strict=False)) for line in lines if line[0] != "#"
    ]
    lengths = {w[1]: int(w[2]) for w in map(str.split, lines) if w[0] == "#chromsize:"}
    if not lengths:
        lengths = dict.fromkeys(sorted({row[c] for row in rows for c in "ab"}), 250_000_000)
        Path("sizes").write_text("".join(f"{n} {size}\n" for n, size in lengths.items()))
        options = options | {"chromsizes": "sizes"}
    drops = {
        drop
        for key, drop in [("kind", "duplicate"), ("p", "mapq"), ("f", "fragment")]
        if key in rows[0]
    }
    rows = [row | {key: int(row[key]) for key in "pq" if key in row} for row in rows]
    origin = int("zero_based" not in options)
    assert convert(data, 50_000, **options) == count(rows, drops, 50_000, origin, lengths)


def test_a_cutoff_that_drops_every_row_is_named():
    with pytest.raises(hicbalance.InputError, match=r"\(low_mapq 1\). Lower min_mapq"):
        convert(HEADER + COLUMNS + "r\tchr2\t5\tchr2\t9\t+\t-\tUU\t3\t60\n", min_mapq=30)
