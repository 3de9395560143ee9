"""Jobs stay within --memory, or say which bound would do."""

import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hics import write_hic

from hicbalance._balance.genome import Genome
from hicbalance._contacts import budget
from hicbalance._formats.text import bed, table

pytestmark = [
    pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning"),
    pytest.mark.usefixtures("in_a_folder"),
]


def test_a_long_profile_is_read_in_batches(monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CHARACTERS", 1 << 15)
    monkeypatch.setattr(bed, "_BATCH_ROWS", 1 << 12)
    rows = np.random.default_rng(0).permutation(300_000)
    Path("t.bg").write_text("".join(f"c\t{k}\t{k + 1}\t{k % 7}\n" for k in rows.tolist()))
    tracemalloc.start()
    means = bed.read_bedgraph(Path("t.bg")).averaged(Genome.even({"c": 300_000}, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(means, (np.arange(300_000) % 7).reshape(-1, 1000).mean(axis=1))
    assert peak < 24 * len(rows)  # Less than the three numbers of each row.


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("chr1\t0\t9\t1\t".ljust(11 + (1 << 20), "x"), "characters, the limit"),
        ("".join(f"c{k}\t0\t9\t1\n" for k in range(5000)), "memory for its names"),
        ("chrom start end cn sample\n" + "c 0 9 1 a\nc 9 20 1 b\n" * 5000, "several samples"),
    ],
    ids=["line", "names", "samples"],
)
def test_what_cannot_be_read_in_batches_is_refused_by_name(cool, cli, monkeypatch, text, words):
    monkeypatch.setattr(budget, "resident_bytes", lambda: 499 << 20)
    Path("t.bg").write_text(text)
    (error,) = cli("cool", cool, "--targets", "t.bg", "--memory", "500M").errors
    assert error.startswith("error: t.bg: ")
    assert words in error


@pytest.mark.slow
@pytest.mark.parametrize("output", [["o.hic"], ["o.mcool"], ["o.mcool", "-r", "2,3"]])
def test_the_advised_memory_does_for_every_resolution(output):
    lengths = {"one": 10**6, "two": 2000, "three": 1730, "tiny": 7}
    write_hic(Path("a.hic"), resolutions=(100, 50, 10, 5, 2, 1), lengths=lengths)
    line = [sys.executable, "-m", "hicbalance", "hic", "a.hic", "--method=vc", "-o", *output]

    def run(memory):
        return subprocess.run([*line, "--memory", memory], capture_output=True, text=True)

    (enough,) = re.findall(r"for 1,003,737 bins.*--memory (\d+M) would do", run("150M").stderr)
    assert run(enough).returncode == 0
