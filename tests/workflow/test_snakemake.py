"""Real Snakemake and real MultiQC, in a written-out folder or a copy of the checkout."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from multiprocessing.connection import Client, Listener
from pathlib import Path

import cooler
import hics
import matplotlib
import numpy as np
import pytest
from maps import audit, bin_table, pixel_table, random_map, stored, write_cool
from pages import Page

ROOT = Path(__file__).parents[2]
RESULTS = Path("results/hicbalance")
ODD = "a b'$(touch planted)\"&;_raw"
EXAMPLES = ("module", "single_rule")
TRIPLETS = random_map(512, depth=3)  # A progression's second level needs this many bins.
PAIR = {"wt": random_map(80, seed=1), "ko": random_map(80, seed=2)}
SEARCH_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def checkout(folder):
    for part in ("workflows", "test_data"):
        shutil.copytree(ROOT / part, folder / part)
    return folder


def run_snakemake(folder, arguments, **variables):
    environment = os.environ | {
        "PATH": SEARCH_PATH,
        "XDG_CACHE_HOME": str(folder.parent / "cache"),
        # Without its cache, Matplotlib would search for fonts again.
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
    }
    return subprocess.run(
        # The default scheduler starts a solver for each batch of jobs.
        ["snakemake", "--cores", "2", "--scheduler", "greedy", *arguments],
        cwd=folder,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def output_of(ran, folder, code):
    logs = "".join(path.read_text() for path in folder.glob("logs/**/*.log"))
    assert ran.returncode == code, ran.stdout + logs
    return ran.stdout


def snakemake(folder, *arguments):
    """Run Snakemake as a user does, with a new process for each command."""
    return output_of(run_snakemake(folder, arguments), folder, 0)


@pytest.fixture
def quick_snakemake(cli, tmp_path, monkeypatch):
    """Run Snakemake with a `hicbalance` on the path that hands each command to this process."""
    program = tmp_path / "bin" / "hicbalance"
    program.parent.mkdir()
    forward = [sys.executable, "-S", str(Path(__file__).with_name("forward_command.py"))]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(forward)} "$@"\n')
    program.chmod(0o755)

    def serve(listener):
        while True:
            with listener.accept() as connection:
                arguments = connection.recv()
                if arguments is None:
                    return
                connection.send(tuple(cli(*arguments)))

    def run(folder, *arguments, code=0):
        monkeypatch.chdir(folder)
        runs = []

        def run_and_stop_serving(address):
            variables = {"PATH": f"{program.parent}:{SEARCH_PATH}", "TEST_PROCESS_ADDRESS": address}
            try:
                runs.append(run_snakemake(folder, arguments, **variables))
            finally:
                with Client(address) as connection:
                    connection.send(None)

        # Commands handle signals, so they must be served by the main thread.
        with Listener(family="AF_UNIX", backlog=8) as listener:
            waiter = threading.Thread(target=run_and_stop_serving, args=[listener.address])
            waiter.start()
            serve(listener)
        waiter.join()
        return output_of(runs[0], folder, code)

    return run


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def assert_balanced(path, sizes, **options):
    assert sorted(cooler.fileops.list_coolers(str(path))) == sorted(
        f"/resolutions/{size}" for size in sizes
    )
    for size in sizes:
        clr = cooler.Cooler(f"{path}::/resolutions/{size}")
        assert clr.binsize == size
        assert clr.pixels()["count"][:].sum() == total_count()
        # The mask and the row sums fix the weights, so cooler need not iterate.
        rough, _ = cooler.balance_cooler(clr, tol=np.inf, **options)
        weights, attrs = stored(clr.uri)
        np.testing.assert_array_equal(np.isnan(weights), np.isnan(rough))
        assert attrs["cis_only"] == options.get("cis_only", False)
        assert attrs["ignore_diags"] == 2
        assert audit(clr.uri)[1] <= 1e-8


def total_count():
    return cooler.Cooler(f"{ROOT}/test_data/sample.mcool::/resolutions/500000").info["sum"]


def multiqc_table(folder, name):
    with (folder / RESULTS / "multiqc" / "report_data" / f"multiqc_{name}.txt").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row[rows.fieldnames[0]]: row for row in rows}


@pytest.mark.slow
def test_the_written_out_example_runs_once(cli, quick_snakemake, tmp_path):
    root = tmp_path / "root"
    assert cli("workflow", root).code == 0
    before = contents(root)
    # The first map is made by real processes, and the slower jobs that follow are not.
    output = snakemake(root, f"{RESULTS}/genome_wide.check.txt", "--printshellcmds")
    quick_snakemake(root)
    assert_balanced(root / RESULTS / "genome_wide.mcool", [100_000, 500_000])
    assert_balanced(
        root / RESULTS / "per_chromosome.mcool", [50_000, 250_000], cis_only=True, mad_max=4.5
    )
    assert "hicbalance balance -p 2 --memory 2000000000 " in output
    assert "hicbalance zoomify " in output
    assert "<html" in (root / RESULTS / "genome_wide.html").read_text()
    assert len(list(root.glob("logs/**/*.tsv"))) == len(list(root.glob("logs/**/*.log"))) == 11
    row = multiqc_table(root, "hicbalance_table")["per_chromosome 250 kb"]
    clr = cooler.Cooler(f"{root / RESULTS}/per_chromosome.mcool::/resolutions/250000")
    assert row["status"] == "converged"
    assert float(row["kept"]) == pytest.approx(100 * clr.bins()["weight"][:].notna().mean())
    assert set(multiqc_table(root, "general_stats")) == {"genome_wide", "per_chromosome"}
    # Both samples are made of one map, and are balanced apart.
    (pair,) = multiqc_table(root, "hicbalance_pairs").values()
    assert float(pair["scc"]) == pytest.approx(1)
    assert list(Page(root / RESULTS / "comparison/samples.html").libraries) == [
        "genome_wide",
        "per_chromosome",
    ]
    after = contents(root)
    assert {path: after[path] for path in before} == before
    written = {path.relative_to(root).parts[0] for path in after.keys() - before.keys()}
    assert written == {"results", "logs", ".snakemake"}

    # The flag adds to config.yaml, and threads are no reason to start again.
    assert "Nothing to be done" in snakemake(root, "--config", "threads=1")
    snakemake(root, "--delete-all-output")
    assert not list(root.glob("results/**/*.mcool"))
    assert (root / "sample.mcool").exists()


def test_the_workflow_names_no_private_module():
    files = [path for path in (ROOT / "workflows").rglob("*") if path.is_file()]
    texts = {path: path.read_text() for path in files if path.suffix != ".pyc"}
    private = re.compile(r"hicbalance\._|from hicbalance import .*\b_")
    assert ROOT / "workflows/Snakefile" in texts
    assert not [path for path, text in texts.items() if private.search(text)]


@pytest.mark.slow
def test_lint(tmp_path):
    root = checkout(tmp_path / "root")
    assert "Congratulations" in snakemake(root, "-s", "workflows/Snakefile", "--lint")


def write_inputs(root):
    """Write a map of each kind, and return the sheet's rows."""
    source = f"{ROOT}/test_data/sample.mcool::/resolutions/100000"
    cooler.fileops.cp(source, str(root / "-my map's.cool"))
    (root / "black $list.bed").write_text("chr1\t0\t1000000\n")
    sizes = cooler.Cooler(source).chromsizes
    (root / "copy number.bedgraph").write_text(
        "".join(f"{chrom}\t0\t{size}\t2\n" for chrom, size in sizes.items())
    )
    hics.write_hic(root / "a.hic", hics.contacts(size=5000))
    pixel_table(TRIPLETS).add([1, 1, 0]).to_csv(
        root / "a.matrix", sep="\t", header=False, index=False
    )
    bins = bin_table([len(TRIPLETS)]).assign(id=range(1, len(TRIPLETS) + 1))
    bins.to_csv(root / "a_abs.bed", sep="\t", header=False, index=False)
    for name, matrix in PAIR.items():
        write_cool(f"{root}/{name}.mcool::/resolutions/1000", matrix)
    ours = "test_data/sample.mcool"
    group = {"group": ODD, "shared_mask": "yes"}
    return [
        {"sample": ODD, "path": "-my map's.cool", "resolutions": "500kb"}
        | {"blacklist": "black $list.bed"},
        {"sample": "ready", "path": ours, "targets": "copy number.bedgraph"},
        {"sample": "juicer", "path": "a.hic", "resolutions": 200, "preset": "juicer"},
        {"sample": "hicpro", "path": "a.matrix", "bins": "a_abs.bed", "resolutions": "1000B 3000"}
        | {"include": "chr1:0-200k; chr1:300k-"},
        *({"sample": n, "path": f"{n}.mcool", "condition": f"-{n}{ODD}"} | group for n in PAIR),
        {"sample": "no_level", "path": ours, "resolutions": 75_000},
        {"sample": "no_steps", "path": "wt.mcool", "max_iters": 0},
    ]


def write_sheet(root, rows):
    with (root / "my sheet.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, {key: 0 for row in rows for key in row}, delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.slow
def test_a_pipeline_with_the_module_and_the_pasted_rule(quick_snakemake, tmp_path):
    """Every kind of sample shares one run, since starting Snakemake and MultiQC is slow."""
    root = checkout(tmp_path / "my root")
    rows = write_inputs(root)
    write_sheet(root, rows)
    (root / "maps").mkdir()
    shutil.copyfile(ROOT / "test_data/sample.mcool", root / "maps" / f"{ODD}.mcool")
    (root / "config.json").write_text(json.dumps({"hicbalance": {"samples": "my sheet.csv"}}))
    examples = [(root / f"workflows/examples/{name}.smk").read_text() for name in EXAMPLES]
    text = "\n".join(['configfile: "config.json"', *examples])
    (root / "Snakefile").write_text(text.replace("../", "workflows/"))
    before = contents(root)

    # One sample's page stands for the rest.
    targets = f"{RESULTS}/multiqc/report.html", f"{RESULTS}/{ODD}.html", f"results/{ODD}.mcool"
    output = quick_snakemake(root, *targets, "--keep-going", code=1)
    after = contents(root)
    assert {path: after[path] for path in before} == before
    assert not (root / "planted").exists()
    assert_balanced(root / "results" / f"{ODD}.mcool", [50_000, 100_000, 500_000])
    assert_balanced(root / RESULTS / f"{ODD}.mcool", [500_000], blacklist=[0, 1])
    assert "<html" in (root / RESULTS / f"{ODD}.html").read_text()
    assert_balanced(root / RESULTS / "ready.mcool", [50_000, 100_000, 500_000])
    assert not (root / "logs/hicbalance/zoomify/ready.log").exists()
    assert_converted(root / RESULTS)
    assert_grouped(root / RESULTS)
    assert_failures_listed(root, output, [row["sample"] for row in rows])

    (root / "black $list.bed").write_text("chr2\t0\t1000000\n")
    profile = root / "copy number.bedgraph"
    profile.write_text(profile.read_text().replace("\t2\n", "\t3\n", 1))
    rows[2]["mad_high"] = 9
    rows[3]["resolutions"] = 2000
    write_sheet(root, rows[:6])
    plan = snakemake(root, targets[0], "-n")
    assert set(re.findall(r"wildcards: sample=(.*)", plan)) == {ODD, "ready", "juicer", "hicpro"}
    assert "balance_group" not in plan


def assert_converted(results):
    assert cooler.fileops.list_coolers(f"{results}/juicer.mcool") == ["/resolutions/200"]
    uri = f"{results}/juicer.mcool::/resolutions/200"
    expected = hics.dense(hics.contacts(size=5000), 200)
    np.testing.assert_array_equal(cooler.Cooler(uri).matrix(balance=False)[:], expected)
    attrs = stored(uri)[1]
    assert attrs["cis_only"]
    assert attrs["ignore_diags"] == 0
    assert attrs["min_nnz"] == 0
    levels = [f"{results}/hicpro.mcool::/resolutions/{size}" for size in (1000, 2000, 3000)]
    assert len(cooler.fileops.list_coolers(f"{results}/hicpro.mcool")) == len(levels)
    np.testing.assert_array_equal(cooler.Cooler(levels[0]).matrix(balance=False)[:], TRIPLETS)
    left_out = np.isnan(stored(levels[0])[0])[200:300]
    assert left_out.all()
    for kept, error in map(audit, [uri, *levels]):
        assert kept > 20
        assert error <= 1e-8


def assert_grouped(results):
    uris = [f"{results}/{name}.mcool::/resolutions/1000" for name in PAIR]
    one, other = (np.isnan(stored(uri)[0]) for uri in uris)
    np.testing.assert_array_equal(one, other)
    for kept, error in map(audit, uris):
        assert kept > 20
        assert error <= 1e-8
    for name, for_the_other in (("wt", 5), ("ko", 0)):
        summary = json.loads((results / f"{name}.json").read_text())
        (entry,) = summary["matrices"]
        (sample,) = summary["samples"]
        assert sample["name"] == name
        assert sample["condition"] == f"-{name}{ODD}"
        assert sample["mean_scc"] == summary["replicates"][0]["pairs"][0]["scc"]
        assert entry["path"].endswith(f"/{name}.mcool")
        assert entry["result"]["masked"]["shared"] == for_the_other
    assert Page(results / "groups" / f"{ODD}.html").libraries["wt"]["Condition"] == f"-wt{ODD}"


def assert_failures_listed(root, output, samples):
    assert "Failed samples: no_level, no_steps." in output
    (line,) = (root / "logs/hicbalance/zoomify/no_level.log").read_text().splitlines()
    assert "75000 is not a multiple of any that it has (50000, 100000, 500000)" in line
    causes = {name: row["cause"] for name, row in multiqc_table(root, "hicbalance_failed").items()}
    assert set(causes) == {"no_level", "no_steps"}
    assert causes["no_level"] == "hicbalance_zoomify: " + line.removeprefix("error: ")
    assert "--max-iters" in causes["no_steps"]
    assert "75000 is not a multiple" in (root / RESULTS / "multiqc/report.html").read_text()
    table = multiqc_table(root, "general_stats")
    states = {name: row["custom_content_hicbalance-converged"] for name, row in table.items()}
    assert set(states) == set(samples)
    assert states["no_steps"] == "failed"
    assert states["hicpro"] == "3 of 3"
    assert states["wt"] == "1 of 1"
    # Or the next run would take the report for up to date.
    assert not (root / RESULTS / "multiqc/content").exists()


def write_pairs(path, seed, size, *, bare=False):
    """Write contacts as 4DN pairs, or as bare columns that count from 0. Return their rows."""
    rows = hics.contacts(seed, size=size)
    names = list(hics.LENGTHS)
    rows[:, 4] = 1
    ends = [(names[c1], p1, names[c2], p2) for c1, p1, c2, p2 in rows[:, :4].astype(int)]
    if bare:
        lines = [f"{p1} {c1} {p2} {c2}" for c1, p1, c2, p2 in ends] + ["5 phage 9 phage"]
    else:
        lines = ["## pairs format v1.0"]
        lines += [f"#chromsize: {name} {length}" for name, length in hics.LENGTHS.items()]
        lines += ["#columns: readID chr1 pos1 chr2 pos2 mapq1 mapq2"]
        lines += [f".\t{c1}\t{p1 + 1}\t{c2}\t{p2 + 1}\t60\t60" for c1, p1, c2, p2 in ends]
        lines += [f".\t{names[0]}\t1\t{names[0]}\t900\t60\t3"]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return rows


def counts(results, name, size):
    return cooler.Cooler(f"{results}/{name}.mcool::/resolutions/{size}").matrix(balance=False)[:]


@pytest.mark.slow
@pytest.mark.hictkpy
def test_pairs_files_are_summed_matched_and_written_as_hic(cli, quick_snakemake, tmp_path):
    root = tmp_path / "my root"
    results = root / RESULTS
    cli("workflow", root)
    lanes = [write_pairs(root / f"lane {k}" / "x.pairs", k, 30_000) for k in (1, 2, 3)]
    (root / "lane 3" / "x.pairs").rename(root / "pairs.hic")
    bare = write_pairs(root / "bare.txt", 4, 18_000, bare=True)
    (root / "sizes").write_text("".join(f"{name}\t{n}\n" for name, n in hics.LENGTHS.items()))
    hics.write_hic(root / "a.hic", lanes[2])
    matched = {"group": ODD, "match_depth": "yes", "match_seed": 7}
    rows = [
        *({"sample": "summed", "path": f"lane {k}/x.pairs", "min_mapq": 30} for k in (1, 2)),
        {"sample": "summed", "path": "a.hic"},
        # `match` must not take _hic for a suffix, nor the workflow this pairs file for a map.
        {"sample": "wt_hic", "path": "pairs.hic", "min_mapq": 30} | matched,
        {"sample": "ko", "path": "bare.txt", "columns": "2 1 4 3", "zero_based": "yes"} | matched,
    ]
    write_sheet(root, rows)
    config = {"samples": "my sheet.csv", "chromsizes": "sizes", "resolutions": ["0.4kb", 600]}
    config |= {"write_hic": True, "hic_version": 8, "scale": "unit", "threads": 1}
    (root / "config.yaml").write_text(json.dumps(config))
    names = "summed", "wt_hic", "ko"
    output = quick_snakemake(root, *(f"{RESULTS}/{name}.hic" for name in names))

    assert {path.name for path in results.glob("*.mcool")} == {f"{name}.mcool" for name in names}
    assert {hics.Norms(results / f"{name}.hic").version for name in names} == {8}
    np.testing.assert_array_equal(counts(results, "summed", 600), hics.dense(np.vstack(lanes), 600))
    np.testing.assert_array_equal(counts(results, "ko", 400), hics.dense(bare, 400))
    whole = hics.dense(lanes[2], 400)
    downsampled = counts(results, "wt_hic", 400)
    assert (downsampled <= whole).all()
    owners = np.repeat(range(len(hics.LENGTHS)), np.diff(hics.offsets(400)))
    far_cis = np.triu(np.equal.outer(owners, owners), 2)
    depth = hics.dense(bare, 400)[far_cis].sum()
    # The draws are binomial, so this is over three standard deviations.
    assert abs(downsampled[far_cis].sum() - depth) < 3 * depth**0.5 < whole[far_cis].sum() - depth

    summed, wt, ko = (json.loads((results / f"{name}.json").read_text()) for name in names)
    assert [(row["rows"], row["kept"], row["dropped"]["low_mapq"]) for row in summed["inputs"]] == [
        (len(lane) + 1, len(lane), 1) for lane in lanes[:2]
    ]
    assert ko["inputs"][0]["dropped"]["unknown_contig"] == 1
    assert [row["sample"] for row in wt["depths"]] == ["wt_hic"]
    assert {entry["path"] for entry in wt["matrices"]} == {f"{RESULTS}/wt_hic.mcool"}
    for name, summary in zip(names, (summed, wt, ko), strict=True):
        assert (
            summary["matrices"][0]["library"]["contacts"]
            == np.triu(counts(results, name, 400)).sum()
        )
        assert summary["matrices"][0]["result"]["settings"]["chosen"].startswith("method")
        assert_same_map_and_weights(results / name)
    assert ko["matrices"][0]["result"]["settings"]["shared_mask"]

    shown = output[output.index("Warnings for ko:") :]
    assert "bare.txt: dropped 1 of" in shown
    assert "not carried over" not in shown
    assert "--method auto" not in shown


def assert_same_map_and_weights(stem):
    import hictkpy

    file = hictkpy.File(f"{stem}.hic", 400)
    clr = cooler.Cooler(f"{stem}.mcool::/resolutions/400")
    np.testing.assert_array_equal(file.fetch().to_numpy(), clr.matrix(balance=False)[:])
    assert set(file.avail_normalizations()) == {"GW_NEWTON", "KR", "SCALE", "VC", "VC_SQRT"}
    weights = stored(clr.uri)[0]
    divisors = file.weights("GW_NEWTON")
    np.testing.assert_array_equal(np.isnan(divisors), np.isnan(weights))
    factors = (weights * divisors)[np.isfinite(weights)]
    np.testing.assert_allclose(factors, factors[0], rtol=1e-6)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manual_shows_the_examples_that_are_tested(name):
    example = (ROOT / "workflows" / "examples" / f"{name}.smk").read_text()
    manual = (ROOT / "docs" / "workflow.md").read_text()
    assert example.replace("../Snakefile", "balancing/Snakefile") in manual
