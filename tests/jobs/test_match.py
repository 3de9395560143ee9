"""`match`, against counts taken through cooler and against the binomial law."""

import json
import shutil
from pathlib import Path

import cooler
import numpy as np
import pytest
from hics import Norms
from maps import random_map, stored, write_cool
from planted import planted
from scipy import sparse, stats

import hicbalance

SIZES = [70, 50]
pytestmark = pytest.mark.filterwarnings("ignore:.*costs (each of )?the others")


def matrix(path, size=1000):
    return cooler.Cooler(f"{path}::/resolutions/{size}").matrix(balance=False)[:]


def depth(dense, sizes=SIZES):
    owners = np.repeat(range(len(sizes)), sizes)
    return int(np.triu(dense * (owners[:, None] == owners), 2).sum())


@pytest.fixture
def maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dense = {"deep": random_map(120, 1, 150), "shallow": random_map(120, 2, 30)}
    dense["shallow"][17] = dense["shallow"][:, 17] = 0
    for name, values in dense.items():
        write_cool(f"{name}.cool", values, SIZES)
    return dense


def test_depths_masks_and_resolutions_agree(maps, cli):
    ran = cli(
        "match", "deep.cool", "shallow.cool", "-r", "1000,5000", "-o", "out", "--json", "a.json"
    )
    assert ran.code == 0
    assert "partial" not in ran.out + ran.err
    assert "shallow.cool: its depth of" in ran.err
    deep = matrix("out/deep.mcool")
    shallow = matrix("out/shallow.mcool")
    np.testing.assert_array_equal(shallow, maps["shallow"])
    assert (deep <= maps["deep"]).all()
    assert abs(depth(deep) - depth(shallow)) < 4 * depth(shallow) ** 0.5
    coarse = np.triu(deep).reshape(24, 5, 24, 5).sum(axis=(1, 3))
    np.testing.assert_array_equal(np.triu(matrix("out/deep.mcool", 5000)), coarse)
    deep_weights, attrs = stored("out/deep.mcool::/resolutions/1000")
    shallow_weights, _ = stored("out/shallow.mcool::/resolutions/1000")
    np.testing.assert_array_equal(np.isnan(deep_weights), np.isnan(shallow_weights))
    assert np.isnan(deep_weights[17])
    assert "partial" not in attrs["group_members"]
    told = {"sample": "deep", "depth_before": depth(maps["deep"]), "depth_after": depth(deep)}
    assert cooler.Cooler("out/deep.mcool::/resolutions/5000").info["metadata"]["depths"] == [told]
    assert told in json.loads(Path("a.json").read_text())["depths"]
    assert f"{depth(deep):,}" in ran.out
    assert cli("check", "out/deep.mcool", "out/shallow.mcool").code == 0


@pytest.mark.parametrize("sharing", [[], ["--prior", "pooled"]])
def test_hic_files_get_the_pixels_and_the_weights_of_the_coolers(maps, cli, sharing):
    words = "match", "deep.cool", "shallow.cool", *sharing
    assert cli(*words, "-o", "plain").code == 0
    both = cli(*words, "-o", "both", "--format", "hic", "--format", "mcool", "--report", "a.html")
    assert both.code == 0
    assert "partial" not in both.out + both.err
    for name in maps:
        hicbalance.convert(f"both/{name}.hic", f"{name}.mcool", balance=False)
        np.testing.assert_array_equal(matrix(f"{name}.mcool"), matrix(f"plain/{name}.mcool"))
        weights = stored(f"plain/{name}.mcool::/resolutions/1000")[0]
        np.testing.assert_array_equal(stored(f"both/{name}.mcool::/resolutions/1000")[0], weights)
        norms = Norms(Path(f"both/{name}.hic"))
        products = weights * norms.joined("GW_NEWTON", 1000, {"chr1": 70_000, "chr2": 50_000})
        expected = np.where(np.isnan(weights), np.nan, products[0])
        np.testing.assert_allclose(products, expected, rtol=1e-6)
        assert ("KR", "BP", 1000) in norms.expected


def test_hic_files_alone_share_the_mask_in_version_8(maps):
    written = hicbalance.match(["deep.cool", "shallow.cool"], "out", format="hic", hic_version=8)
    assert sorted(written) == sorted(map(str, Path("out").iterdir()))
    norms = Norms(Path("out/deep.hic"))
    assert norms.version == 8
    assert np.isnan(norms.vectors["GW_NEWTON", "BP", 1000, 1][17])


def test_converting_a_matched_sample_says_that_its_shared_mask_is_lost(maps, cli):
    assert "shared mask" not in cli("convert", "deep.cool", "-o", "a.hic").err
    assert cli("match", "deep.cool", "shallow.cool", "-o", "out").code == 0
    ran = cli("convert", "out/deep.mcool", "-o", "b.hic", "-o", "b.mcool")
    assert ran.code == 0
    assert ran.err.count("shared mask") == 1
    again = cli("match", "out/deep.mcool", "out/shallow.mcool", "-o", "again")
    assert again.code == 0
    assert again.err.count("shared mask") == 0


def test_draws_depend_on_the_seed_and_the_name_alone(maps):
    shutil.copy("deep.cool", "twin.cool")
    paths = ["deep.cool", "twin.cool", "shallow.cool"]
    hicbalance.match(paths, "a", nproc=1)
    hicbalance.match(paths[::-1], "b", nproc=3, chunksize=500)
    hicbalance.match(paths, "c", seed=1, balance=False)
    first = matrix("a/deep.mcool")
    np.testing.assert_array_equal(first, matrix("b/deep.mcool"))
    np.testing.assert_array_equal(*(stored(f"{k}/deep.mcool::/resolutions/1000")[0] for k in "ab"))
    for other in ("a/twin.mcool", "c/deep.mcool"):
        assert np.mean(first != matrix(other)) > 0.3


@pytest.mark.parametrize("count", [1, 2, 7, 300, 10**6])
def test_downsampled_counts_are_binomial(tmp_path, count):
    size = 150
    chance = 0.3
    path = write_cool(tmp_path / "flat.cool", np.full((size, size), count))
    asked = round(chance * count * size * (size - 1) / 2)
    hicbalance.match(path, tmp_path, contacts=asked, balance=False, ignore_diags=1)
    drawn = matrix(tmp_path / "flat.mcool")[np.triu_indices(size)]
    law = stats.binom(count, chance)
    jitter = np.random.default_rng(0).random(len(drawn))
    assert stats.kstest(law.cdf(drawn - 1) + jitter * law.pmf(drawn), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["deep.cool"], "Name a depth with --contacts"),
        (["deep.cool", "shallow.cool", "--contacts", 10**9], "shallow.cool: has a depth of only"),
        (["deep.cool", "halves.cool"], "not whole numbers"),
        (["deep.cool", "shallow.cool", "--hic-version", 8], "Add --format hic"),
        (["deep.cool", "shallow.cool", "--format", "cool"], "must be mcool, hic or both"),
        (
            ["deep.cool", "shallow.cool", "--format", "hic", "--scale", "unit"],
            "keep the total count",
        ),
        (["deep.cool", "other.cool"], "assembly"),
        (["deep.cool", "more/deep.cool"], "Rename one"),
        (["deep.cool", "shallow.cool", "--min-nnz", 1000], "out/deep.mcool"),
    ],
)
def test_a_refusal_leaves_nothing(maps, cli, tmp_path, words, cause):
    write_cool("halves.cool", maps["deep"] / 2, SIZES)
    write_cool("other.cool", maps["deep"], [60, 60])
    (tmp_path / "more").mkdir()
    shutil.copy("deep.cool", "more")
    ran = cli("match", *words, "-o", "out")
    assert ran.code
    assert cause in " ".join(ran.errors)
    assert "partial" not in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # cooltools trips its libraries' deprecations.
def test_matched_parts_differ_as_two_draws_do(corpus, tmp_path):
    import cooltools

    clr = cooler.Cooler(str(corpus / "yeast_10kb.cool"))
    pixels = clr.pixels()[:]
    bins = clr.bins()[["chrom", "start", "end"]][:]
    shares = np.random.default_rng(0).multinomial(pixels["count"], np.full(6, 1 / 6)).T

    def write(name, counts):
        table = pixels.assign(count=counts)
        cooler.create_cooler(str(tmp_path / f"{name}.cool"), bins, table[counts > 0])
        return tmp_path / f"{name}.cool"

    def difference(folder, *paths):
        written = hicbalance.match(paths, tmp_path / folder)
        maps = [cooler.Cooler(f"{path}::/resolutions/10000") for path in written]
        scores = [cooltools.insulation(m, [50_000])["log2_insulation_score_50000"] for m in maps]
        depths = [each.info["metadata"]["depths"][0]["depth_after"] for each in maps]
        assert abs(depths[0] / depths[1] - 1) < 0.005
        return (scores[0] - scores[1]).abs().mean()

    small = write("small", shares[0])
    matched = difference("a", small, write("large", shares[1:].sum(axis=0)))
    assert matched < 1.1 * difference("b", small, write("draw", shares[1]))


def test_a_square_table_and_a_pairs_file_are_matched(tmp_path):
    dense = random_map(40, 3, 60)
    square = write_cool(tmp_path / "square.cool", dense, square=True)
    upper = sparse.triu(random_map(40, 4, 30), format="coo")
    ends = np.repeat([upper.row, upper.col], upper.data, axis=1) * 1000 + 1
    head = "## pairs format v1.0\n#chromsize: chr1 40000\n"
    rows = (f".\tchr1\t{a}\tchr1\t{b}\t+\t-\n" for a, b in ends.T)
    (tmp_path / "list.pairs").write_text(head + "".join(rows))
    hicbalance.match([square, tmp_path / "list.pairs"], tmp_path, resolutions=1000)
    depths = [depth(matrix(tmp_path / f"{name}.mcool"), [40]) for name in ("square", "list")]
    assert depths[1] == depth(upper.toarray(), [40])
    assert abs(depths[0] - depths[1]) < 4 * depths[1] ** 0.5


@pytest.mark.parametrize("factor", [7, 0.37])
def test_a_scaled_sample_is_matched_by_its_contacts(tmp_path, cli, factor):
    matrix = planted(10)[0]
    paths = [write_cool(tmp_path / f"{k}.cool", matrix * k) for k in (1, factor)]
    ran = cli("match", *paths, "-o", tmp_path / "m")
    assert ran.code == 0
    assert f"contacts times {factor}" in ran.err
    for k in (1, factor):
        matched = cooler.Cooler(f"{tmp_path}/m/{k}.mcool::/resolutions/1000")
        np.testing.assert_array_equal(matched.matrix(balance=False)[:], matrix)
