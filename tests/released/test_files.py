"""Files that a release wrote open whole in this one."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from maps import stored

import hicbalance

FOLDER = Path(__file__).parent / "0.1.0"
# Each file, the flags that made it, and the matrix to look at.
FILES = {
    "genome_wide.cool": ([], ""),
    "cis_only.cool": (["--cis-only"], ""),
    "targets.cool": (["--targets", FOLDER / "targets.bedgraph"], ""),
    "empty.cool": (["--convergence-policy", "store_nan"], ""),
    "not_rescaled.cool": ([], ""),
    "cells.scool": ([], "::/cells/deep"),
}


@pytest.fixture(params=FILES)
def path(request, tmp_path):
    return Path(shutil.copy(FOLDER / request.param, tmp_path))


def test_check(path, cli):
    ran = cli("check", path)
    states = {"empty.cool": ["empty"], "cells.scool": ["ok", "empty"]}.get(path.name, ["ok"])
    assert [row.split()[3] for row in ran.out.splitlines()[1:]] == states
    assert ran.code == (path.name == "empty.cool")


def test_export(path, cli):
    uri = f"{path}{FILES[path.name][1]}"
    table = pd.read_table(io.StringIO(cli("export", uri).out), converters={"weight": float})
    np.testing.assert_array_equal(table["weight"], stored(uri)[0])
    assert table["reason"][5] == "empty"
    assert "unrecorded" not in set(table["reason"])


@pytest.mark.slow
def test_report(path, cli):
    page = path.with_suffix(".html")
    assert cli("report", path, "-o", page).code == 0
    verdicts = {"empty.cool": "is not balanced.", "cells.scool": "1 of 2 matrices is balanced."}
    assert verdicts.get(path.name, "The matrix is balanced.") in page.read_text()
    assert ">hicbalance (exact)" in page.read_text()


def test_a_rerun_changes_no_byte(path, cli):
    ran = cli("cool", path, *FILES[path.name][0])
    assert path.read_bytes() == (FOLDER / path.name).read_bytes()
    if path.name == "not_rescaled.cool":  # The command's weights would differ from these.
        assert "is not rescaled. Use --force" in ran.errors[0]
    else:
        assert ran.code == 0
        assert ran.out.count("up to date") == len(ran.out.splitlines()) - 1 > 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("genome_wide.cool", {}),
        ("cis_only.cool", {"cis_only": True}),
        ("targets.cool", {"targets": FOLDER / "targets.bedgraph"}),
    ],
)
def test_the_same_call_gives_the_released_weights(name, options):
    weights = hicbalance.balance(FOLDER / name, **options).weights
    np.testing.assert_allclose(weights, stored(FOLDER / name)[0], rtol=1e-7)


# Each file of a later release, a command that has nothing to do to it, and the matrix to look at.
LATER_FILES = {
    "0.2.0/deep.cool": ("cool deep.cool", ""),
    "0.2.0/shrink.cool": ("cool shrink.cool --method shrink", ""),
    "0.2.0/prior.cool": ("cool prior.cool --method shrink --prior deep.cool", ""),
    "0.2.0/vc.cool": ("cool vc.cool --method vc", ""),
    "0.2.0/trans.cool": ("cool trans.cool --trans-only --scale counts --mad-high 2", ""),
    "0.2.0/levels.mcool": ("cool levels.mcool", "::/resolutions/2000"),
    "0.2.0/pooled.scool": ("cool pooled.scool --pooled", "::/cells/a"),
    "0.2.0/shared.scool": ("cool shared.scool --shared-mask", "::/cells/b"),
    "0.2.0/vectors.hic": ("hic vectors.hic --preset juicer", None),
    "0.3.0/shallow.cool": ("cool shallow.cool", ""),
    "0.3.0/deep.cool": ("cool deep.cool", ""),
    "0.3.0/preset.cool": ("cool preset.cool --preset cooler", ""),
    "0.3.0/absent.cool": ("cool absent.cool", ""),
    "0.3.0/levels.mcool": ("cool levels.mcool", "::/resolutions/1000"),
    "0.3.0/levels.hic": ("hic levels.hic --fill", None),
    "0.3.0/shallow.hic": ("hic shallow.hic", None),
    "0.3.0/deep.mcool": ("cool deep.mcool preset.mcool --shared-mask", "::/resolutions/1000"),
    "0.4.0/shallow.cool": ("balance shallow.cool", ""),
    "0.4.0/cis_only.cool": ("balance cis_only.cool --cis-only", ""),
    "0.4.0/deep.cool": ("balance deep.cool", ""),
    "0.4.0/prior.cool": ("balance prior.cool --prior deep.cool", ""),
    "0.4.0/juicer.cool": ("balance juicer.cool --preset juicer", ""),
    "0.4.0/scaled.cool": ("balance scaled.cool", ""),
    "0.4.0/capture.cool": ("balance capture.cool", ""),
    "0.4.0/both.mcool": ("balance both.mcool", "::/resolutions/1000"),
    "0.4.0/both.hic": ("hic both.hic", None),
    "0.4.0/version8.hic": ("hic version8.hic --fill", None),
    "0.4.0/shallow.hic": ("hic shallow.hic --fill", None),
    "0.4.0/cells.scool": ("balance cells.scool --prior pooled", "::/cells/a"),
}


@pytest.mark.parametrize("file", LATER_FILES)
@pytest.mark.slow
def test_files_of_later_releases(file, cli, tmp_path, monkeypatch):
    pinned = FOLDER.parent / file
    (command, group) = LATER_FILES[file]
    monkeypatch.chdir(shutil.copytree(pinned.parent, tmp_path / "copy"))
    name = pinned.name
    assert cli("check", name).code == 0
    assert cli("report", name, "-o", "page.html").code == 0
    assert cli(*command.split()).code == 0
    assert Path(name).read_bytes() == pinned.read_bytes()
    if group is not None:
        loaded = hicbalance.load(name + group)
        np.testing.assert_array_equal(loaded.weights, stored(name + group)[0])
        assert set(loaded.to_frame()["reason"]) & {"empty", "few_partners", "off_target"}


BIASED = ["0.2.0/shrink.cool", "0.2.0/prior.cool", "0.3.0/shallow.cool", "0.3.0/shallow.hic"]


@pytest.mark.parametrize("file", [*BIASED, "0.2.0/deep.cool", "0.3.0/deep.cool"])
@pytest.mark.slow
def test_a_fitted_strength_is_named_until_the_weights_are_replaced(
    file, cli, tmp_path, monkeypatch
):
    pinned = FOLDER.parent / file
    monkeypatch.chdir(shutil.copytree(pinned.parent, tmp_path / "copy"))
    rerun = LATER_FILES[file][0].split()

    def told():
        assert cli("report", pinned.name, "-o", "page.html").code == 0
        texts = cli("check", pinned.name).err, cli(*rerun).err, Path("page.html").read_text()
        return ["pileups are biased. Balance again with --force" in text for text in texts]

    assert told() == [file in BIASED] * 3
    assert cli(*rerun, "--force").code == 0
    assert told() == [False] * 3
