"""`hicbalance export`, against what cooler, pandas and Juicer's own vectors say."""

import gzip
import io

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest

from hicbalance._formats.text import exports

LEVEL = "/resolutions/100000"


@pytest.fixture
def balanced(cli, sample, tmp_path):
    blacklist = tmp_path / "blacklist.bed"
    blacklist.write_text("chr1\t13800000\t14000000\nchr2\t0\t300000\n")
    assert cli("cool", sample, "--blacklist", blacklist).code == 0
    return f"{sample}::{LEVEL}"


def number_or_word(cell):
    return float(cell) if cell[0] in "0123456789N" else cell


@pytest.fixture
def table(cli):
    def read(*arguments, **settings):
        ran = cli("export", *arguments)
        assert ran.code == 0, ran.err
        # Python's float is exact, where the parser of older pandas is not.
        text = io.StringIO(ran.out)
        return pd.read_csv(text, sep="\t", converters={3: number_or_word}, **settings)

    return read


def add_column(uri, name, values, **attrs):
    path, _, group = str(uri).partition("::")
    with h5py.File(path, "r+") as file:
        file[group or "/"]["bins"].create_dataset(name, data=values).attrs.update(attrs)


def tiny(path, chrom="a", ends=(10, 20, 25), weights=(0.5, np.nan, 0.25)):
    bins = pd.DataFrame({"chrom": chrom, "start": [0, *ends[:-1]], "end": ends, "weight": weights})
    pixels = pd.DataFrame({"bin1_id": [0], "bin2_id": [2], "count": [8]})
    cooler.create_cooler(str(path), bins, pixels)
    return path


def vectors(text):
    """Read the text as Juicer does: {(name, chromosome, resolution): values}."""
    found = {}
    for line in text.splitlines():
        if line.startswith("vector"):
            _, name, chrom, resolution, unit = line.split()
            assert unit == "BP"
            values = found[name, chrom, int(resolution)] = []
        else:
            assert line == "NaN" or np.isfinite(float(line))
            values.append(float(line))
    return found


def test_tsv_is_the_bin_table_to_the_last_bit(table, balanced, monkeypatch):
    monkeypatch.setattr(exports, "_BATCH", 100)
    ours = table(balanced)
    bins = cooler.Cooler(balanced).bins()[:]
    assert list(ours) == ["chrom", "start", "end", "weight", "reason"]
    for name in bins:
        np.testing.assert_array_equal(ours[name], bins[name])
    assert ((ours.reason == "kept") == bins.weight.notna()).all()
    assert ours.start[ours.reason == "blacklisted"].tolist() == [
        *(13_800_000, 13_900_000),
        *(0, 100_000, 200_000),
    ]


def test_bedgraph_leaves_out_masked_bins(table, balanced):
    ours = table(balanced, "--format", "bedGraph", header=None)
    assert ours.to_numpy().tolist() == cooler.Cooler(balanced).bins()[:].dropna().values.tolist()


def test_bed_joins_runs_within_a_chromosome_and_reason(table, balanced):
    regions = table(balanced, "--format", "bed", header=None).to_numpy().tolist()
    expected = []
    for chrom, start, end, _, reason in table(balanced).query("reason != 'kept'").to_numpy():
        last_chrom, _, last_end, last_reason = expected[-1] if expected else [None] * 4
        if (last_chrom, last_end, last_reason) == (chrom, start, reason):
            expected[-1][2] = end
        else:
            expected.append([chrom, start, end, reason])
    assert regions == expected
    assert ["chr2", 0, 300_000, "blacklisted"] in regions


def test_fithic_biases_flatten_the_map_and_average_one(cli, balanced, tmp_path):
    target = tmp_path / "biases.gz"
    assert cli("export", balanced, "--format", "fithic", "-o", target).code == 0
    with gzip.open(target, "rt") as file:
        _, middles, biases = zip(*map(str.split, file), strict=True)
    clr = cooler.Cooler(balanced)
    biases = np.array(biases, float)
    assert list(map(int, middles)) == (clr.bins()["start"][:] + 50_000).tolist()
    kept = clr.bins()["weight"][:].notna().to_numpy()
    assert (biases[~kept] == -1).all()
    assert biases[kept].mean() == pytest.approx(1)
    upper = np.triu(clr.matrix(balance=False)[:], 2) / np.outer(biases, biases)
    sums = (upper + upper.T)[np.ix_(kept, kept)].sum(axis=1)
    np.testing.assert_allclose(sums, sums.mean(), rtol=1e-7)


@pytest.mark.parametrize("mode", [[], ["--cis-only"], ["--trans-only"]])
def test_juicer_vectors_keep_the_total_at_every_resolution(cli, sample, mode):
    assert cli("cool", sample, *mode).code == 0
    found = vectors(cli("export", sample, "--format", "juicer").out)
    assert len(found) == 3 * 4
    for size in (50_000, 100_000, 500_000):
        clr = cooler.Cooler(f"{sample}::/resolutions/{size}")
        parts = [(found["weight", chrom, size], length) for chrom, length in clr.chromsizes.items()]
        assert all(len(values) == length // size + 1 for values, length in parts)
        vector = np.concatenate([values[: -(-length // size)] for values, length in parts])
        weights = clr.bins()["weight"][:].to_numpy()
        raw = clr.matrix(balance=False)[:]
        np.testing.assert_array_equal(np.isnan(vector), np.isnan(weights))
        spans = map(clr.extent, clr.chromnames) if mode == ["--cis-only"] else [(0, len(raw))]
        for lo, hi in spans:
            kept = lo + np.flatnonzero(np.isfinite(vector[lo:hi]))
            counts = raw[np.ix_(kept, kept)]
            divisors = vector[kept]
            assert (counts / np.outer(divisors, divisors)).sum() == pytest.approx(counts.sum())
            np.testing.assert_allclose(divisors * weights[kept], divisors[0] * weights[kept[0]])


@pytest.mark.parametrize(
    ("name", "power", "attrs"),
    [
        ("KR", -1, {}),
        ("SCALE", -1, {}),
        ("mine", -1, {"divisive_weights": True}),
        ("KR", 1, {}),
        ("KR", 1, {"divisive_weights": False}),
        ("ICE", 1, {}),
    ],
)
def test_other_tools_columns_come_out_multiplicative(table, sample, name, power, attrs):
    uri = f"{sample}::{LEVEL}"
    weights, _ = cooler.balance_cooler(cooler.Cooler(uri), tol=np.inf)  # Any weights will do.
    add_column(uri, name, np.nan_to_num(weights**power), **attrs)  # Some tools mask with 0.
    ours = table(uri, "--name", name)
    np.testing.assert_allclose(ours.weight, weights, rtol=1e-15)
    assert set(ours.reason[np.isnan(weights)]) == {"unrecorded"}


@pytest.mark.parametrize("name", ["KR", "SCALE", "VC", "VC_SQRT"])
def test_juicers_own_vectors_come_back_as_they_were(cli, corpus, name):
    uri = f"{corpus / 'fly_4dn_hic2cool083.mcool'}::{LEVEL}"
    found = vectors(cli("export", uri, "--name", name, "--format", "juicer").out)
    stored = cooler.Cooler(uri).bins()[name][:].replace(0, np.nan)
    np.testing.assert_allclose(np.concatenate(list(found.values())), stored, rtol=1e-5)


def test_variable_bins(cli, tmp_path):
    path = tiny(tmp_path / "a.cool", ends=(10, 14, 31))
    assert cli("export", path, "--format", "fithic").out.split()[1::3] == ["5", "12", "22"]
    ran = cli("export", path, "--format", "juicer")
    assert ran.code == 1
    assert ran.out == ""
    assert "bins of one size" in ran.errors[0]


@pytest.mark.parametrize(
    ("chrom", "form"), [("a\tb", "tsv"), ("a\nb", "bed"), ("a b", "fithic"), ("a b", "juicer")]
)
def test_a_name_that_would_be_read_as_two_fields_is_refused(cli, tmp_path, chrom, form):
    ran = cli("export", tiny(tmp_path / "a.cool", chrom), "--format", form)
    assert ran.code == 1
    assert ran.out == ""
    assert len(ran.errors) == 1
    assert repr(chrom) in ran.errors[0]


@pytest.mark.parametrize(("chrom", "cell"), [("=1+1", "'=1+1"), ('"a" b', '"a" b')])
def test_names_stay_text_in_the_table(table, tmp_path, chrom, cell):
    assert table(tiny(tmp_path / "a.cool", chrom)).chrom.tolist() == [cell] * 3


@pytest.mark.parametrize("form", exports.WRITERS)
def test_a_column_with_no_weight_is_a_warning(cli, tmp_path, form):
    ran = cli("export", tiny(tmp_path / "a.cool", weights=np.nan), "--format", form)
    assert ran.code == 0
    assert "no bin has a weight" in ran.err


def test_unconverged_weights_are_a_warning(cli, sample):
    cli("cool", sample, "--max-iters", 1, "--convergence-policy", "store_final")
    assert "not converged" in cli("export", sample, "-r", 500_000).err


def test_refusals_name_the_cause_and_leave_files_alone(cli, balanced, sample, tmp_path):
    old = tmp_path / "old.tsv"
    old.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, cause in [
        ([sample], "names 3 matrices"),
        ([balanced, "--name", "KR", "-f", "-o", old], "--name with weight"),
        ([balanced, "--name", "start"], "no column of weights"),
        ([balanced, "-o", old], "--force"),
        ([balanced, "-f", "-o", sample], "is also an input"),
    ]:
        ran = cli("export", *arguments)
        assert ran.code == 1
        assert ran.out == ""
        assert len(ran.errors) == 1
        assert cause in ran.errors[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert cli("export", balanced, "-f", "-o", old).code == 0
    assert old.read_text() == cli("export", balanced).out
