"""Which stored weights `hicbalance check` passes, and what it says of the others."""

import cooler
import h5py
import numpy as np
import pytest
from maps import random_map, rewrite_pixels, write_cool
from planted import SIZES as PLANTED_SIZES
from planted import between, captured

import hicbalance
from hicbalance._formats.address import Address
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import NOTHING_TO_BALANCE, Verdict, file_passes, which_pass
from hicbalance._threads import ONE_THREAD

SIZES = [45, 40, 35]
MATRIX = random_map(120)


@pytest.fixture
def path(tmp_path):
    return write_cool(tmp_path / "map.cool", MATRIX, SIZES)


@pytest.mark.parametrize("writer", [cooler, hicbalance])
@pytest.mark.parametrize(
    ("options", "convention"),
    [
        ({}, "genome-wide, --ignore-diags 2"),
        ({"cis_only": True, "rescale_marginals": False}, "cis-only, --ignore-diags 2"),
        ({"trans_only": True}, "trans-only, --ignore-diags 2"),
        ({"ignore_diags": 0}, "genome-wide, --ignore-diags 0"),
    ],
)
@pytest.mark.slow
def test_sound_weights_pass_until_the_pixels_change(path, cli, writer, options, convention):
    writer.balance_cooler(cooler.Cooler(path), store=True, **options)
    ran = cli("check", path)
    assert ran.code == 0
    assert ran.out.endswith(f"{convention}\n")
    rewrite_pixels(path, lambda table: table.assign(count=2 * table["count"]))
    ran = cli("check", path)
    assert ran.code == 1
    assert "stale" in ran.errors[0]


def test_a_doubled_diagonal_and_divisive_weights_are_named(path, cli):
    weights = hicbalance.balance(MATRIX + np.diag(np.diag(MATRIX)), ignore_diags=0).weights
    with h5py.File(path, "r+") as file:
        file["bins/theirs"] = 37 / weights
    ran = cli("check", path, "--name", "theirs")
    assert ran.code == 0
    assert "genome-wide, --ignore-diags 0, doubled diagonal, divisive" in ran.out


def test_our_columns_are_held_to_their_own_tolerance(path, cli):
    hicbalance.balance_file(path)
    with h5py.File(path, "r+") as file:
        file["bins/weight"][7] *= 1 + 1e-5
    assert cli("check", path).code == 1
    assert cli("check", path, "--rtol", 1e-4).code == 0


@pytest.mark.parametrize(
    ("values", "state"), [(None, "missing"), (np.full(120, np.nan), "empty"), ([1.0], "unreadable")]
)
def test_columns_without_weights_fail(path, cli, values, state):
    if values is not None:
        with h5py.File(path, "r+") as file:
            file["bins/weight"] = values
    ran = cli("check", path)
    assert ran.code == 1
    assert state in ran.errors[0]


OK = Verdict("ok", "")
STALE = Verdict("stale", "")


@pytest.mark.parametrize(
    ("verdicts", "each_passes", "all_pass"),
    [
        ([OK, NOTHING_TO_BALANCE], [True, True], True),
        ([NOTHING_TO_BALANCE], [False], False),
        ([STALE, NOTHING_TO_BALANCE], [False, False], False),
        ([OK, STALE, NOTHING_TO_BALANCE], [True, False, True], False),
    ],
)
def test_an_empty_resolution_is_excused_only_beside_a_sound_one(verdicts, each_passes, all_pass):
    assert which_pass(verdicts) == each_passes
    assert file_passes(verdicts) == all_pass


@pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
def test_the_captured_bins_of_format_3_are_read_from_its_reasons(tmp_path):
    path = tmp_path / "capture.cool"
    write_cool(path, captured(between(100, 160)), PLANTED_SIZES)
    (result,) = hicbalance.balance_file(path).values()
    assert "off_target" in result.masked
    with h5py.File(path, "r+") as file:
        attributes = file["bins/weight"].attrs
        attributes["hicbalance_format"] = 3
        del attributes["captured"]
    ((_, verdict),) = check_file(Address(path), None, "weight", None, ONE_THREAD)
    assert verdict.state == "ok"
    assert verdict.mask_holds
