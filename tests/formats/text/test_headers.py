"""HiC-Pro's tables with a header, after a round trip through R or pandas."""

import cooler
import pytest

from hicbalance._errors import InputError
from hicbalance._formats.text.hicpro import convert_hicpro, read_bins

BINS = "a 0 10 1\na 10 20 2\na 20 25 3\n"


@pytest.fixture
def convert(tmp_path):
    def convert(triplets, bins=BINS):
        (tmp_path / "in.matrix").write_text(triplets)
        (tmp_path / "abs.bed").write_text(bins)
        table, target = read_bins(tmp_path / "abs.bed"), tmp_path / "out.cool"
        convert_hicpro(tmp_path / "in.matrix", table, target, pytest.fail)
        return cooler.Cooler(str(target)).pixels()[:].to_numpy().tolist()

    return convert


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
    assert convert(triplets) == [[1, 2, 7]]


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
    assert convert("1 2 7\n", bins) == [[0, 1, 7]]
