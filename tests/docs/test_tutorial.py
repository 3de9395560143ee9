import json
import logging
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SCORE = "log2_insulation_score_500000"

pytestmark = [
    pytest.mark.slow,
    # cooltools trips its libraries' deprecations. Our own warnings stay errors.
    pytest.mark.filterwarnings("ignore", "error::hicbalance.HicBalanceWarning"),
]


@pytest.fixture(autouse=True)
def tidy(monkeypatch):
    """Undo what cooltools' command line and pyplot do to the process."""
    import matplotlib.pyplot as plt

    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers[:])
    level = logging.root.level
    yield
    logging.root.setLevel(level)
    plt.close("all")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The insulation scores that cooler's own weights give."""
    import cooltools

    copy = shutil.copy(ROOT / "test_data" / "sample.cool", tmp_path_factory.mktemp("cooler"))
    clr = cooler.Cooler(copy)
    cooler.balance_cooler(clr, tol=1e-10, store=True)
    return cooltools.insulation(clr, [500_000])


def assert_same_scores(table, expected):
    np.testing.assert_allclose(table[SCORE], expected[SCORE], atol=1e-4)
    assert table["is_boundary_500000"].tolist() == expected["is_boundary_500000"].tolist()
    assert table["is_boundary_500000"].sum() > 10


def test_the_page(tmp_path, capsys, expected):
    tutorial = runpy.run_path(ROOT / "scripts" / "run_tutorial.py")
    tutorial["follow"](tmp_path)
    assert_same_scores(pd.read_table(tmp_path / "insulation.tsv"), expected)
    drawn = {f"tutorial-{picture.name}" for picture in tmp_path.glob("*.png")}
    assert drawn == {picture.name for picture in (ROOT / "docs" / "img").glob("tutorial-*")}

    # Times and the last digits of an error differ from run to run.
    def steady(text):
        return [re.sub(r"\S+e-\d+|\d+\.\d\d\b", "", line).split() for line in text.splitlines()]

    ((_, shown),) = tutorial["blocks"]("text")
    printed = steady(capsys.readouterr().out)
    assert [line for line in steady(shown) if line not in printed] == []


def test_the_notebook(tmp_path, monkeypatch, expected):
    monkeypatch.chdir(ROOT / "docs")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cells = json.loads(Path("tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert not re.search(r"(\.|import )_", code)
    exec(code, names := {})
    assert names["checked"]["passed"].tolist() == [True] * 3
    assert_same_scores(names["insulation"], expected)


def test_the_python_guide(tmp_path):
    names = runpy.run_path(ROOT / "scripts" / "run_tutorial.py")["follow"](tmp_path, "python.md")
    np.testing.assert_array_equal(names["stored"].weights, names["result"].weights)
    assert names["checked"]["passed"].tolist() == [True]
    assert names["masked"]["blacklisted"] == 10
    weights, _ = cooler.balance_cooler(names["clr"], cis_only=True, tol=1e-10, max_iters=1000)
    np.testing.assert_allclose(
        names["balanced"], names["raw"] * np.outer(weights, weights), rtol=1e-5
    )
