"""Whatever a command can store, `check`, `export` and `report` can read."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from maps import random_map, stored, write_cool

SIZES = [30, 24, 5, 1]
CHOICES = [
    [[], [], ["--cis-only"], ["--trans-only"]],
    [[], ["--ignore-diags", 0], ["--ignore-dist", 6000]],
    [[], ["--min-nnz", 0, "--mad-max", 0], ["--min-percentile", 30], ["--min-count", 1e9]],
    [[], ["--blacklist", "regions.bed"], ["--include", "regions.bed"], ["--chroms", "chr2,chr4"]],
    [[], ["--targets", "part.bedgraph"], ["--targets", "chr1.bedgraph"]],
    [[], ["--max-iters", 1], *(["--method", name] for name in ("shrink", "vc", "vc-sqrt"))],
    [[], ["--scale", "counts"]],
    [["--convergence-policy", policy] for policy in ("store_final", "store_nan")],
]


def read_back(path, cli, page):
    checked = cli("check", path)
    state = checked.out.splitlines()[1].split()[3]
    weights, attrs = stored(path)
    expected = "ok" if attrs["status"] == "converged" else "unconverged"
    assert state == (expected if np.isfinite(weights).any() else "empty")
    table = pd.read_table(io.StringIO(cli("export", path).out), converters={"weight": float})
    np.testing.assert_array_equal(table["weight"], weights)
    for form in ("bed", "bedgraph", "fithic", "juicer"):
        assert cli("export", path, "--format", form).code == 0
    if page:
        assert cli("report", path, "-o", page).code == 0
        assert "<img" in page.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_a_column_with_any_settings_is_read_back(tmp_path, cli, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(seed)
    path = write_cool("map.cool", random_map(60, seed, rng.choice([1, 10, 100])), SIZES)
    (tmp_path / "regions.bed").write_text("chr1 0 21000\nchr3 0 5000\n")
    (tmp_path / "part.bedgraph").write_text("chr1 0 9000 3\nchr1 9000 25000 2\nchr2 0 20000 1\n")
    (tmp_path / "chr1.bedgraph").write_text("chr1 0 30000 2\n")
    flags = [word for choices in CHOICES for word in choices[rng.integers(len(choices))]]
    assert cli("cool", path, *flags).code == 0
    read_back(path, cli, tmp_path / "page.html" if seed < 16 else None)
    assert cli("cool", path, *flags).code == 0


@pytest.mark.slow
def test_a_column_whose_targets_leave_out_a_chromosome_is_read_back(corpus, tmp_path, cli):
    path = shutil.copyfile(corpus / "human_gm12878_2mb.cool", tmp_path / "map.cool")
    targets = tmp_path / "autosomes.bedgraph"
    targets.write_text("".join(f"chr{k} 0 999999999 2\n" for k in range(1, 23)))
    assert cli("cool", path, "--targets", targets).code == 0
    read_back(path, cli, tmp_path / "page.html")
