"""Balancing and checking real, public files."""

import shutil

import cooler
import numpy as np
import pandas as pd
import pytest
from maps import audit, stored

import hicbalance

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["genome", "cis"])
def test_every_real_matrix_balances_or_is_known_to_be_empty(corpus, tmp_path, cli, mode):
    expected = pd.read_csv(corpus / "expected.tsv", sep="\t")
    expected = expected[expected["mode"] == mode]
    assert len(expected) > 40
    flags = ["--cis-only"] if mode == "cis" else []
    for name, rows in expected.groupby("file"):
        copy = tmp_path / name
        ran = cli("cool", corpus / name, "-o", copy, "--preset=cooler", *flags)
        assert ran.code == 0, ran.err
        for row in rows.itertuples():
            kept, error = audit(f"{copy}::{row.group}")
            assert kept == row.balanceable, f"{name}::{row.group}"
            assert error <= 1e-8
            assert np.all(stored(f"{copy}::{row.group}")[1]["converged"]) == (kept > 0)
        assert cli("check", copy).code == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # cooler's medians of empty chromosomes.
@pytest.mark.parametrize(
    ("uri", "options"),
    [
        ("human_gm12878_2mb.cool", {}),
        ("human_gm12878_2mb.cool", {"trans_only": True}),
        ("human_gm12878_2mb.cool", {"ignore_diags": 0}),
        ("caulobacter.mcool::resolutions/20000", {"cis_only": True}),
    ],
)
def test_real_weights_are_coolers(corpus, uri, options):
    clr = cooler.Cooler(f"{corpus}/{uri}")
    theirs, stats = cooler.balance_cooler(clr, tol=1e-16, max_iters=1000, **options)
    assert np.all(stats["converged"])
    np.testing.assert_allclose(
        hicbalance.balance(clr, preset="cooler", **options).weights, theirs, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("uri", "name", "code", "words"),
    [
        ("caulobacter.mcool", "weight", 0, "genome-wide, --ignore-diags 2"),
        (
            "fly_4dn_hic2cool083.mcool::resolutions/100000",
            "weight",
            0,
            "genome-wide, --ignore-diags 2",
        ),
        (
            "fly_4dn_hic2cool083.mcool::resolutions/100000",
            "KR",
            0,
            "cis-only, --ignore-diags 0, divisive",
        ),
        ("fly_4dn_hic2cool083.mcool::resolutions/100000", "VC", 1, "stale"),
        ("yeast_hicberg_2kb.cool", "weight", 1, "unconverged"),
        ("human_gm12878_2mb.cool", "weight", 1, "missing"),
    ],
)
def test_check_judges_published_columns(corpus, cli, uri, name, code, words):
    ran = cli("check", corpus / uri, "--name", name)
    assert ran.code == code
    assert words in ran.out


def test_a_half_written_level_is_skipped_with_a_warning(corpus, tmp_path, cli):
    path = shutil.copyfile(corpus / "mouse_dixon_higlass_legacy.mcool", tmp_path / "a.mcool")
    ran = cli("cool", path, "--force")
    assert ran.code == 0
    assert "::/3: skipped, because it is half written" in ran.err
    assert cli("cool", f"{path}::/3").code == 1
