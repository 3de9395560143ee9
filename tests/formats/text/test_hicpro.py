"""Converting HiC-Pro's text matrices, against the dense matrices that were written."""

import gzip

import cooler
import numpy as np
import pytest

from hicbalance._contacts import budget, sorting
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._formats.text import table
from hicbalance._jobs import building
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._progress import Progress

BINS = "a\t0\t10\t1\na\t10\t20\t2\na\t20\t25\t3\nb\t0\t10\t4\n"
TRIPLETS = "1\t1\t5\n1\t2\t3\n2\t4\t7\n3\t4\t1\n"
DENSE = [[5, 3, 0, 0], [3, 0, 0, 7], [0, 0, 0, 1], [0, 7, 1, 0]]


@pytest.fixture
def convert(tmp_path):
    def convert(triplets=TRIPLETS, bins=BINS, pack=bytes, warn=pytest.fail):
        (tmp_path / "in.matrix").write_bytes(pack(triplets.encode()))
        (tmp_path / "abs.bed").write_bytes(pack(bins.encode()))
        target = tmp_path / "out.cool"
        progress = Progress()
        progress.warn = warn
        request = make_request(output=target, force=True, balance=False, bins=tmp_path / "abs.bed")
        with Runner(request, progress) as runner:
            list(building.convert(runner, [Address(tmp_path / "in.matrix")]))
        return cooler.Cooler(str(target))

    return convert


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CHARACTERS", 200)
    monkeypatch.setattr(budget, "BAND_PIXELS", 30)
    monkeypatch.setattr(sorting, "KEYS_PER_SAMPLE", 4)
    monkeypatch.setattr(sorting, "PIXELS_PER_READ", 1)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("layout", ["upper", "lower", "complete", "either"])
@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_triangle_give_the_same_cooler(seed, layout, convert):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.poisson(0.7, (25, 25))).astype(float)
    upper[-1, -1] = [1, 0.5, 2**33][seed]  # Comes last, and decides the type.
    dense = upper + np.triu(upper, 1).T
    flip = np.triu(rng.random(upper.shape) < 0.5, 1)
    either = upper * ~flip + (upper * flip).T
    written = {"upper": upper, "lower": upper.T, "complete": dense, "either": either}[layout]
    base = seed % 2
    triplets = [f"{i + base}\t{j + base}\t{written[i, j]}\n" for i, j in np.argwhere(written)]
    bins = [f"c{k // 9}\t{k % 9 * 10}\t{k % 9 * 10 + 10}\t{k + base}\n" for k in range(25)]

    result = convert("".join(rng.permutation(triplets)), "".join(rng.permutation(bins)))

    pixels = result.pixels()[:]
    np.testing.assert_array_equal(pixels[["bin1_id", "bin2_id"]], np.argwhere(upper))
    np.testing.assert_array_equal(result.matrix(balance=False)[:], dense)
    assert pixels["count"].dtype == (np.int32, np.float64, np.int64)[seed]
    assert result.info["sum"] == upper.sum()
    assert result.chromsizes.to_dict() == {"c0": 90, "c1": 90, "c2": 70}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\t", " ").replace("\n", "\r\n"),
        lambda text: "# made today\n" + text.replace("\t", ",") + "\n,,\n",
        lambda text: text.replace("\n", "\t\n"),
    ],
)
def test_gzip_and_other_separators(change, convert):
    result = convert(change(TRIPLETS), change(BINS), gzip.compress)
    assert result.matrix(balance=False)[:].tolist() == DENSE
    assert result.binsize == 10


@pytest.mark.parametrize("contigs", [3, 2_000, 20_000])
def test_cooler_reads_any_number_of_contigs(contigs, convert):
    bins = "".join(f"scaffold_{k // 2}\t{k % 2}0\t{k % 2 + 1}0\t{k}\n" for k in range(2 * contigs))
    result = convert(f"1 {2 * contigs - 1} 4\n", bins)
    last = f"scaffold_{contigs - 1}"
    assert result.bins()[-1:]["chrom"].tolist() == [last]
    assert result.matrix(balance=False).fetch("scaffold_0", last).tolist() == [[0, 0], [0, 4]]


def test_a_header_may_reorder_the_triplets(convert):
    rows = "".join(" ".join(line.split()[::-1]) + " x\n" for line in TRIPLETS.splitlines())
    result = convert("Count Bin2 Bin1 note\n" + rows)
    assert result.matrix(balance=False)[:].tolist() == DENSE


@pytest.mark.parametrize("counts", [("1.820", "3.000"), ("1.8200", "3"), ("1.820", "3", "0.5")])
def test_plainly_decimal_points_are_accepted(counts, convert):
    result = convert("".join(f"1 {k} {count}\n" for k, count in enumerate(counts, 1)))
    assert result.pixels()[:]["count"].tolist() == list(map(float, counts))


def test_repeated_pixels_are_summed_with_one_warning(convert):
    warnings = []
    result = convert(TRIPLETS + "1\t2\t0.5\n2\t2\t0\n", warn=warnings.append)
    assert result.pixels()[:]["count"].tolist() == [5, 3.5, 7, 1]
    assert len(warnings) == 1
    assert "summed" in warnings[0]


@pytest.mark.parametrize(
    ("bins", "binsize"),
    [
        ("a 0 10 1\na 10 13 2\na 13 25 3\nb 0 10 4\n", None),
        ("a 0 10 1\na 10 20 2\na 20 35 3\nb 0 10 4\n", None),
        ("a 1 10 1\na 11 20 2\na 21 25 3\nb 1 10 4\n", 10),
    ],
)
@pytest.mark.hictkpy
def test_a_bin_size_is_recorded_only_if_all_bins_keep_to_it(bins, binsize, convert):
    import hictkpy

    result = convert(bins=bins)
    assert hictkpy.File(result.uri).fetch().to_numpy().tolist() == DENSE
    assert result.binsize == binsize
    assert result.bins()[:]["start"].tolist()[::3] == [0, 0]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("triplets", "cause"),
    [
        ("", "holds no contacts"),
        (TRIPLETS + "0\t1\t2\n", "line 5: bin 0 is not in the BED file, .* from 1 to 4"),
        (TRIPLETS + "1\t5\t2\n", "line 5: bin 5 is not in"),
        (TRIPLETS + "4\t4\n", "line 5: the count is missing"),
        (TRIPLETS + "4\t4\t-2\n", "line 5: the count '-2' is negative"),
        (TRIPLETS + "4\t4\tnan\n", "line 5: .* not a finite number"),
        (TRIPLETS + "4\t3.5\t1\n", "line 5: .* not a plain whole number"),
        (TRIPLETS + "#DIV/0!\t4\t1\n", "line 5: the first bin '#DIV/0!' is not a number"),
        (TRIPLETS + "4\t4\t1.820\n", "line 5: the point in 1.820 may separate thousands"),
        ("1 2 3 4\n2 1 4 3\n", "line 1: it has 4 columns"),
        ("1 2 3\n2 1 4\n", "bins 1, 2 and 2, 1 differ"),
        ("1 2 3\n2 1 3\n3 4 1\n", "bins 3, 4 and 4, 3 differ"),
        ("1 2 3\n" + "2 2 1\n" * 40 + "3 4 1\n4 3 1\n", "bins 1, 2 and 2, 1 differ"),
    ],
)
def test_bad_triplets_are_refused(triplets, cause, convert):
    with pytest.raises(InputError, match=rf"in\.matrix.*{cause}"):
        convert(triplets)


@pytest.mark.parametrize(
    ("bins", "cause"),
    [
        ("", "holds no bins"),
        ("a\t0\t10\n", "line 1: the bin id is missing"),
        (BINS + "b\t10\t20\t4\n", "line 5: the bin id 4 is used twice"),
        (BINS + "a\t25\t30\t5\n", "line 5: the ids of a are interrupted"),
        (BINS + "b\t20\t30\t5\n", "line 5: bin 5, at b:20, leaves a gap or overlaps"),
        (BINS + "b\t5\t15\t5\n", "line 5: bin 5, at b:5, leaves a gap or overlaps"),
        (BINS + "Total\t30\t65\t10\n", "line 5: bin 10, at Total:30"),
        (BINS + "c\t0\t3000000000\t5\n", "'c' is longer than"),
        (BINS + "é\t0\t10\t5\n", "ASCII"),
    ],
)
def test_bad_bins_are_refused(bins, cause, convert):
    with pytest.raises(InputError, match=rf"abs\.bed.*{cause}"):
        convert(bins=bins)


@pytest.mark.parametrize(
    "triplets",
    [
        "id bin1_id bin2_id dist count\n1 2 3 1 7\n",
        "#count bin1 bin2\n7 2 3\n",
        "a b count\n2 3 7\n",
        '"i" "j" "x"\n"1" 2 3 7\n',
        '"","V1","V2","V3"\n"1",2,3,7\n',
        ",0,1,2\n0,2,3,7\n",
    ],
)
def test_triplets_are_placed_by_their_header(triplets, convert):
    assert convert(triplets).pixels()[:].to_numpy().tolist() == [[1, 2, 7]]


@pytest.mark.parametrize(
    ("triplets", "cause"),
    [
        ("bin1 bin2 dist reads\n2 3 1 7\n", "no column is named 'count'.* 3 'dist', 4 'reads'"),
        ("id a b n\n1 2 3 7\n", "no column is named 'first bin'"),
        ("a b dist count\n2 3 1 7\n", "no column is named 'first bin'"),
        ("count a b\n1 2 3\n", "no column is named 'first bin'"),
        ("bin1 bin2 count\n1 2 3 7\n", "one column more than the header"),
    ],
)
def test_unclear_triplets_are_refused(triplets, cause, convert):
    with pytest.raises(InputError, match=cause):
        convert(triplets)


@pytest.mark.parametrize(
    "bins",
    [
        "index chrom start end id\n0 a 0 10 1\n1 a 10 20 2\n2 a 20 25 3\n",
        "#id chrom start end\n1 a 0 10\n2 a 10 20\n3 a 20 25\n",
        "chrom start end name\n" + BINS,
    ],
)
def test_bins_are_placed_by_their_header(bins, convert):
    assert convert("1 2 7\n", bins).pixels()[:].to_numpy().tolist() == [[0, 1, 7]]
