"""`convert` and `match` on data frames of pairs, against cooler and the same rows in a file."""

import cooler
import numpy as np
import pandas as pd
import pytest

import hicbalance
from hicbalance import HicBalanceWarning, InputError
from hicbalance._formats.pairs import frame as frame_module

SIZES = pd.Series({"chr2": 30_000, "chr1": 45_500, "NA": 9_000})
BINSIZE = 1000


def random_pairs(rows=3000, seed=0):
    """Return pairs in no order and in both triangles, as pairtools names their columns."""
    rng = np.random.default_rng(seed)
    columns = {"readID": "read"}
    for side in "12":
        chromosomes = rng.choice(SIZES.index.to_numpy(), rows)
        columns[f"chrom{side}"] = chromosomes
        columns[f"pos{side}"] = rng.integers(1, SIZES[chromosomes].to_numpy() + 1)
    return pd.DataFrame(columns).assign(strand1="+", strand2="-")


def with_odd_rows():
    pairs = random_pairs().assign(pair_type="UU", mapq1=60, mapq2=60)
    pairs.loc[0:9, ["chrom1", "pos1", "pair_type"]] = ["!", 0, "NU"]
    pairs.loc[10:29, "pair_type"] = "DD"
    pairs.loc[30:59, "chrom2"] = "chrUn"
    pairs.loc[60:99, "mapq2"] = 3
    return pairs


def write_pairs(path, pairs):
    header = f"## pairs format v1.0\n#columns: {' '.join(pairs.columns)}\n"
    path.write_text(header + pairs.to_csv(sep="\t", header=False, index=False))
    return path


def convert(source, output, **given):
    given = {"chromsizes": SIZES, "resolution": BINSIZE, "balance": False} | given
    hicbalance.convert(source, output, **given)


def pixels(uri):
    return cooler.Cooler(str(uri)).pixels()[:]


def coolers_pixels(pairs):
    bins = cooler.binnify(SIZES, BINSIZE)
    sanitize = cooler.create.sanitize_records(bins, schema="pairs", is_one_based=True)
    records = sanitize(pairs[["chrom1", "pos1", "chrom2", "pos2"]].copy())
    return cooler.create.aggregate_records()(records)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(frame_module, "ROWS_PER_BATCH", 700)


@pytest.mark.parametrize(
    ("names", "numbers"),
    [("object", "int64"), ("category", "uint32"), ("string", "Int64"), ("category", "float64")],
)
def test_a_frame_gives_coolers_pixels(tmp_path, names, numbers):
    pairs = random_pairs()
    typed = pairs.astype({"chrom1": names, "chrom2": names, "pos1": numbers, "pos2": numbers})
    shuffled = typed.sample(frac=1, random_state=0).iloc[:, ::-1]
    before = shuffled.copy()
    convert(shuffled, tmp_path / "a.cool")
    np.testing.assert_array_equal(pixels(tmp_path / "a.cool"), coolers_pixels(pairs))
    pd.testing.assert_frame_equal(shuffled, before)


def test_chromosomes_may_be_numbers(tmp_path):
    pairs = pd.DataFrame({"chrom1": [1, 2], "pos1": [1, 1001], "chrom2": 2, "pos2": 1000})
    convert(pairs, tmp_path / "a.cool", chromsizes={1: 2000, 2: 2000})
    assert pixels(tmp_path / "a.cool").to_numpy().tolist() == [[0, 2, 1], [2, 3, 1]]


@pytest.mark.parametrize("given", [{}, {"min_mapq": 30}, {"keep": "duplicate"}])
@pytest.mark.parametrize("more_columns", [{}, {"count": np.arange(3000) % 4}])
def test_odd_rows_fare_as_they_do_in_a_file(tmp_path, given, more_columns):
    pairs = with_odd_rows().assign(**more_columns)
    sources = {"frame": pairs, "file": write_pairs(tmp_path / "a.pairs", pairs)}
    dropped = {}
    for name, source in sources.items():
        with pytest.warns(HicBalanceWarning, match="dropped 30 of 3,000 rows"):
            convert(source, tmp_path / f"{name}.cool", **given)
        (account,) = cooler.Cooler(f"{tmp_path}/{name}.cool").info["metadata"]["inputs"]
        dropped[name] = account["dropped"]
    pd.testing.assert_frame_equal(pixels(tmp_path / "frame.cool"), pixels(tmp_path / "file.cool"))
    assert dropped["frame"] == dropped["file"]
    assert dropped["frame"]["unmapped"] == 10


def test_positions_may_count_from_zero(tmp_path):
    pairs = random_pairs()
    shifted = pairs.assign(pos1=pairs["pos1"] - 1, pos2=pairs["pos2"] - 1)
    convert(shifted, tmp_path / "a.cool", zero_based=True)
    np.testing.assert_array_equal(pixels(tmp_path / "a.cool"), coolers_pixels(pairs))


def test_frames_and_files_are_summed(tmp_path):
    lanes = [random_pairs(seed=seed) for seed in range(3)]
    sources = [lanes[0], write_pairs(tmp_path / "lane.pairs", lanes[1]), lanes[2]]
    convert(sources, tmp_path / "sum.cool")
    np.testing.assert_array_equal(pixels(tmp_path / "sum.cool"), coolers_pixels(pd.concat(lanes)))


def test_the_keys_of_a_dict_name_cells_and_samples(tmp_path):
    frames = {"wt": random_pairs(), "ko": random_pairs(seed=1)}
    convert(frames, tmp_path / "a.scool")
    cell = pixels(f"{tmp_path}/a.scool::/cells/ko")
    np.testing.assert_array_equal(cell, coolers_pixels(frames["ko"]))
    given = {"chromsizes": SIZES, "resolution": BINSIZE, "balance": False}
    matched = hicbalance.match(frames, tmp_path / "out", **given)
    assert list(matched) == [f"{tmp_path}/out/wt.mcool", f"{tmp_path}/out/ko.mcool"]


def changed(column, value):
    """Return pairs with one odd value, in a later batch and under an index of its own."""
    pairs = random_pairs()
    values = pairs[column].tolist()
    values[1500] = value
    return pairs.assign(**{column: values}).set_axis(pairs.index * 2)


@pytest.mark.parametrize(
    ("make", "given", "message"),
    [
        (lambda: random_pairs().drop(columns="pos2"), {}, "has no column pos2"),
        (lambda: random_pairs().rename(columns={"readID": "pos1"}), {}, "two columns named pos1"),
        (lambda: random_pairs()[:0], {}, "has no rows"),
        (lambda: changed("pos1", "12"), {}, "the column pos1 must hold numbers"),
        (lambda: changed("pos1", np.nan), {}, "row 3000: pos1 is missing"),
        (lambda: changed("pos1", 1.5), {}, "row 3000: pos1 is 1.5, which is not a whole"),
        (lambda: changed("pos2", -4), {}, "row 3000: pos2 is -4"),
        (lambda: changed("pos2", 0), {}, "row 3000: .*zero_based=True"),
        (lambda: changed("pos2", 99_000), {}, "row 3000: .*99,000"),
        (lambda: changed("chrom1", None), {}, "row 3000: chrom1 is missing"),
        (lambda: changed("chrom1", "chr1\t5\n"), {}, "row 3000: chrom1 is .* not a name"),
        (lambda: random_pairs().assign(chrom1="1"), {}, "has '1', and the sizes have 'chr2'"),
        (random_pairs, {"min_mapq": 30}, "has no mapping qualities"),
        (random_pairs, {"chromsizes": None}, "needs chromsizes="),
        (random_pairs, {"columns": [1, 2, 3, 4]}, "columns= is for text files"),
        (random_pairs, {"format": "pairs"}, "format= is for text files"),
        (random_pairs, {"bins": "abs.bed"}, "bins= is for text files"),
        (lambda: [random_pairs()] * 2, {}, "given twice"),
        (lambda: {"../up": random_pairs()}, {}, "cannot be named '../up'"),
    ],
)
def test_a_bad_frame_gets_one_line_and_no_file(tmp_path, make, given, message):
    with pytest.raises(InputError, match=message) as raised:
        convert(make(), tmp_path / "a.cool", **given)
    assert "data frame" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_frames_that_become_samples_or_cells_need_names(tmp_path):
    frames = [random_pairs(), random_pairs(seed=1)]
    with pytest.raises(InputError, match="needs a name"):
        convert(frames, tmp_path / "a.scool")
    with pytest.raises(InputError, match="needs a name"):
        hicbalance.match(frames, tmp_path, chromsizes=SIZES)


@pytest.mark.parametrize("sizes", [SIZES.astype("int32"), SIZES.astype(float), SIZES.to_dict()])
def test_a_table_of_sizes_gives_the_chromosomes_of_a_pairs_file(tmp_path, sizes):
    path = write_pairs(tmp_path / "a.pairs", random_pairs())
    convert(path, tmp_path / "a.cool", chromsizes=sizes)
    assert list(cooler.Cooler(f"{tmp_path}/a.cool").chromsizes.items()) == list(SIZES.items())


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({}, "chromsizes is empty"),
        ({"chr1": 0}, "chromsizes gives 'chr1' the length 0"),
        ({"chr1\0": 5}, "cannot be a chromosome's name"),
        ({"chr1": 1.5}, "the length 1.5"),
        ({"chr1": np.nan}, "the length nan"),
        ({"chr1": "long"}, "the length long"),
        (pd.Series([5, 6], ["chr1", "chr1"]), "gives 'chr1' two lengths"),
        ([30_000], "chromsizes must be a path, or a Series or dict"),
        (SIZES.to_frame(), "not a DataFrame"),
    ],
)
def test_bad_sizes_are_refused_by_name(tmp_path, sizes, message):
    with pytest.raises(InputError, match=message):
        convert(random_pairs(), tmp_path / "a.cool", chromsizes=sizes)
