"""The tutorial, its notebook and the Python guide run as they are written."""

import json
import logging
import re
import runpy
import tempfile
from pathlib import Path

import cooler
import numpy as np
import pytest

from hicbalance._cli.console import Console

ROOT = Path(__file__).parents[2]
SIMULATION = ROOT / "test_data" / "make_experiment.py"

pytestmark = [
    pytest.mark.slow,
    # cooltools trips its libraries' deprecations. Our own warnings stay errors.
    pytest.mark.filterwarnings("ignore", "error::hicbalance.HicBalanceWarning"),
]


@pytest.fixture(autouse=True)
def restore_logging_and_pyplot(monkeypatch):
    """Undo what cooltools and pyplot do to the process."""
    import matplotlib.pyplot as plt

    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers[:])
    level = logging.root.level
    yield
    logging.root.setLevel(level)
    plt.close("all")


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(ROOT / "scripts" / "run_tutorial.py")


def assert_planted_loops(pileups):
    """The central pixel of a loop is enriched both by the loop and by its domain."""
    simulation = runpy.run_path(SIMULATION)
    for sample in simulation["SAMPLES"]:
        pileup = pileups[sample.name]
        centre = len(pileup) // 2
        # Both ends of the diagonal lie outside the domain, at the same distance as the loop.
        diagonal = pileup.diagonal()
        background = np.mean([diagonal[:4], diagonal[-4:]])
        planted_fold = sample.loop_fold * simulation["DOMAIN_FOLD"]
        assert diagonal[centre] / background == pytest.approx(planted_fold, rel=0.25)


def assert_weights_are_coolers(uri):
    clr = cooler.Cooler(uri)
    ours = clr.bins()["weight"][:].to_numpy()
    masked = np.flatnonzero(np.isnan(ours))
    theirs, _ = cooler.balance_cooler(clr, blacklist=masked, mad_max=0, tol=1e-10)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def words_of_lines(text):
    """Split each line into words, without the times and errors, which differ from run to run."""
    steady = re.sub(r"\S+e-\d+|\d+\.\d\d\b", "", text)
    return [line.split() for line in steady.splitlines()]


def test_the_page(tmp_path, capsys, monkeypatch, script):
    # The page shows the tables as a terminal of this width does.
    monkeypatch.setattr(Console, "table_width", 80)
    variables = script["follow"](tmp_path)
    assert_planted_loops(variables["pileups"])
    assert_weights_are_coolers(f"{tmp_path}/matched/wt.mcool::/resolutions/10000")

    drawn = {f"tutorial-{picture.name}" for picture in tmp_path.glob("*.png")}
    assert drawn == {picture.name for picture in (ROOT / "docs" / "img").glob("tutorial-*")}

    printed = words_of_lines(capsys.readouterr().out)
    (shown,) = [block for block in script["code_blocks"]("tutorial.md") if block.language == "text"]
    for line in words_of_lines(shown.code):
        assert line in printed


def test_the_notebook(tmp_path, monkeypatch, script):
    monkeypatch.chdir(ROOT / "docs")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cells = json.loads(Path("tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    private_names = re.findall(r"(?:\.|import )_\w*", code)
    assert private_names == []

    variables = {}
    with script["pileup_under_any_pandas"]():
        exec(code, variables)
    # Two samples have two files each, with three resolutions.
    assert variables["checked"]["passed"].tolist() == [True] * 12
    assert_planted_loops(variables["pileups"])


def test_the_python_guide(tmp_path, script):
    variables = script["follow"](tmp_path, "python.md")
    np.testing.assert_array_equal(variables["stored"].weights, variables["result"].weights)
    assert variables["checked"]["passed"].tolist() == [True]
    assert variables["masked"]["blacklisted"] == 10
    weights, _ = cooler.balance_cooler(variables["clr"], cis_only=True, tol=1e-10, max_iters=1000)
    expected = variables["raw"] * np.outer(weights, weights)
    np.testing.assert_allclose(variables["balanced"], expected, rtol=1e-5)
