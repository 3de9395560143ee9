"""Real Snakemake and real MultiQC, in a copy of the checkout."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pytest
from maps import audit, stored

ROOT = Path(__file__).parents[2]
RESULTS = Path("results/hicbalance")
ODD = "a b'$(touch planted)\"&;_raw"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def checkout(folder):
    for part in ("workflows", "test_data"):
        shutil.copytree(ROOT / part, folder / part)
    return folder


def snakemake(folder, *arguments, snakefile="workflows/Snakefile", code=0):
    ran = subprocess.run(
        ["snakemake", "-s", snakefile, "--cores", "2", *arguments],
        cwd=folder,
        env=ENVIRONMENT | {"XDG_CACHE_HOME": str(folder.parent / "cache")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    logs = "".join(path.read_text() for path in folder.glob("logs/**/*.log"))
    assert ran.returncode == code, ran.stdout + logs
    return ran.stdout


def planned(folder, **settings):
    """Return the samples that another run would work on."""
    return set(re.findall(r"wildcards: sample=(.*)", snakemake(folder, "-n", **settings)))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def assert_balanced(path, sizes, **options):
    assert sorted(cooler.fileops.list_coolers(str(path))) == sorted(
        f"/resolutions/{size}" for size in sizes
    )
    for size in sizes:
        clr = cooler.Cooler(f"{path}::/resolutions/{size}")
        assert (clr.binsize, clr.pixels()["count"][:].sum()) == (size, total_count())
        # The mask and the row sums fix the weights, so cooler need not iterate.
        rough, _ = cooler.balance_cooler(clr, tol=np.inf, **options)
        weights, attrs = stored(clr.uri)
        np.testing.assert_array_equal(np.isnan(weights), np.isnan(rough))
        assert (attrs["cis_only"], attrs["ignore_diags"]) == (options.get("cis_only", False), 2)
        assert audit(clr.uri)[1] <= 1e-8


def total_count():
    return cooler.Cooler(f"{ROOT}/test_data/sample.mcool::/resolutions/500000").info["sum"]


def multiqc_table(folder, name):
    with (folder / RESULTS / "multiqc" / "report_data" / f"multiqc_{name}.txt").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row[rows.fieldnames[0]]: row for row in rows}


def test_the_example_runs_once_and_then_only_for_what_changed(tmp_path):
    root = checkout(tmp_path / "root")
    before = contents(root)
    assert planned(root) == {"genome_wide", "per_chromosome"}
    output = snakemake(root, "--printshellcmds")
    assert_balanced(root / RESULTS / "genome_wide.mcool", [100_000, 500_000])
    assert_balanced(
        root / RESULTS / "per_chromosome.mcool", [50_000, 250_000], cis_only=True, mad_max=4.5
    )
    assert "hicbalance cool -p 2 --memory 2000000000 " in output
    assert "hicbalance zoomify " in output
    assert "<html" in (root / RESULTS / "genome_wide.html").read_text()
    assert len(list(root.glob("logs/**/*.tsv"))) == len(list(root.glob("logs/**/*.log"))) == 10
    row = multiqc_table(root, "hicbalance_table")["per_chromosome 250 kb"]
    clr = cooler.Cooler(f"{root / RESULTS}/per_chromosome.mcool::/resolutions/250000")
    assert row["status"] == "converged"
    assert float(row["kept"]) == pytest.approx(100 * clr.bins()["weight"][:].notna().mean())
    assert set(multiqc_table(root, "general_stats")) == {"genome_wide", "per_chromosome"}
    after = contents(root)
    assert {path: after[path] for path in before} == before
    written = {path.relative_to(root).parts[0] for path in after.keys() - before.keys()}
    assert written == {"results", "logs", ".snakemake"}

    assert "Nothing to be done" in snakemake(root)
    sheet = root / "workflows/config/samples.tsv"
    original = sheet.read_text()
    for old, new in [("4.5", "3"), ("50000 250000", "50000")]:
        sheet.write_text(original.replace(old, new))
        assert planned(root) == {"per_chromosome"}

    snakemake(root, "--delete-all-output")
    assert not list(root.glob("results/**/*.mcool"))
    assert (root / "test_data/sample.mcool").exists()


def test_the_workflow_names_no_private_module():
    files = [path for path in (ROOT / "workflows").rglob("*") if path.is_file()]
    texts = {path: path.read_text() for path in files if path.suffix != ".pyc"}
    private = re.compile(r"hicbalance\._|from hicbalance import .*\b_")
    assert ROOT / "workflows/Snakefile" in texts
    assert not [path for path, text in texts.items() if private.search(text)]


def test_lint(tmp_path):
    assert "Congratulations" in snakemake(checkout(tmp_path / "root"), "--lint")


def test_as_a_module_with_odd_names_and_region_files(tmp_path):
    root = checkout(tmp_path / "my root")
    source = f"{ROOT}/test_data/sample.mcool::/resolutions/100000"
    cooler.fileops.cp(source, str(root / "-my map's.cool"))
    blacklist, targets = root / "black $list.bed", root / "copy number.bedgraph"
    blacklist.write_text("chr1\t0\t1000000\n")
    sizes = cooler.Cooler(source).chromsizes
    targets.write_text("".join(f"{chrom}\t0\t{size}\t2\n" for chrom, size in sizes.items()))
    with (root / "my sheet.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows(
            [
                ["Sample", "Path", "Resolutions", "Blacklist", "Targets"],
                [ODD, "-my map's.cool", "500000", blacklist.name, ""],
                ["ready", "test_data/sample.mcool", "", "", targets.name],
            ]
        )
    (root / "config.json").write_text(json.dumps({"hicbalance": {"samples": "my sheet.csv"}}))
    example = (root / "workflows/examples/module.smk").read_text().replace("../", "workflows/")
    (root / "Snakefile").write_text(f'configfile: "config.json"\n{example}')

    snakemake(root, snakefile="Snakefile")
    assert_balanced(root / RESULTS / f"{ODD}.mcool", [500_000], blacklist=[0, 1])
    assert_balanced(root / RESULTS / "ready.mcool", [50_000, 100_000, 500_000])
    assert not (root / "planted").exists()
    assert not (root / "logs/hicbalance/zoomify/ready.log").exists()
    assert set(multiqc_table(root, "general_stats")) == {ODD, "ready"}

    blacklist.write_text("chr2\t0\t1000000\n")
    assert planned(root, snakefile="Snakefile") == {ODD}
    targets.write_text(targets.read_text().replace("\t2\n", "\t3\n", 1))
    assert planned(root, snakefile="Snakefile") == {ODD, "ready"}


def test_a_resolution_that_cannot_be_built_is_one_line_in_the_log(tmp_path):
    root = checkout(tmp_path / "root")
    config = "--config", "samples=workflows/config/samples.tsv", "resolutions=75000"
    snakemake(root, f"{RESULTS}/genome_wide.mcool", *config, code=1)
    (line,) = (root / "logs/hicbalance/zoomify/genome_wide.log").read_text().splitlines()
    assert "75000 is not a multiple of any that it has (50000, 100000, 500000)" in line


def test_a_pasted_rule(tmp_path):
    root = tmp_path / "pipeline"
    (root / "maps").mkdir(parents=True)
    shutil.copyfile(ROOT / "test_data/sample.mcool", root / "maps" / f"{ODD}.mcool")
    shutil.copyfile(ROOT / "workflows/examples/single_rule.smk", root / "Snakefile")
    before = contents(root / "maps")
    snakemake(root, f"results/{ODD}.mcool", snakefile="Snakefile")
    assert_balanced(root / "results" / f"{ODD}.mcool", [50_000, 100_000, 500_000])
    assert contents(root / "maps") == before


@pytest.mark.parametrize("name", ["module", "single_rule"])
def test_the_manual_shows_the_examples_that_are_tested(name):
    example = (ROOT / "workflows" / "examples" / f"{name}.smk").read_text()
    manual = (ROOT / "docs" / "workflow.md").read_text()
    assert example.replace("../Snakefile", "hicbalance/workflows/Snakefile") in manual
