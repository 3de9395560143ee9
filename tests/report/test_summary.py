"""The JSON summary, and the MultiQC content made from it."""

import json
import re
from pathlib import Path

import cooler
import numpy as np
import pytest

from hicbalance._report.multiqc import write_multiqc


def load(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


def keys_of(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_of, value.values()))
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


@pytest.fixture
def summarise(cli, sample, tmp_path):
    def run(name, *arguments):
        cli("cool", sample, "--json", tmp_path / name, *arguments)
        return tmp_path / name

    return run


@pytest.mark.parametrize("mode", [[], ["--cis-only"]])
def test_the_summary_tells_what_was_stored(summarise, sample, mode):
    document = load(summarise("a.json", "--min-nnz", 12, *mode))
    assert document["format"] == "hicbalance-summary"
    assert document["format_version"] == 1
    assert document["errors"] == []
    assert [entry["resolution"] for entry in document["matrices"]] == [50_000, 100_000, 500_000]
    for entry in document["matrices"]:
        result = entry["result"]
        weights = cooler.Cooler(f"{entry['path']}::{entry['group']}").bins()["weight"][:]
        assert entry["action"] == "stored"
        assert result["status"] == "converged"
        assert result["bins"] == len(weights)
        assert result["kept"] == weights.count()
        assert sum(result["masked"].values()) == weights.isna().sum()
        spread = weights.agg(list(result["weights"]))
        np.testing.assert_allclose(list(result["weights"].values()), spread)
        assert result["history"][-1]["row_error"] == result["row_error"]
        assert result["row_error"] <= 1e-8
        assert result["settings"]["min_nnz"] == 12
        assert result["settings"]["cis_only"] == bool(mode)


def test_a_rerun_gives_the_same_results(summarise):
    first, second = (load(summarise(name))["matrices"] for name in ("a.json", "b.json"))
    assert {entry["action"] for entry in second} == {"up to date"}
    assert [entry["result"] for entry in first] == [entry["result"] for entry in second]


def test_a_failure_is_strict_json_too(summarise):
    document = load(summarise("a.json", "-r", 500_000, "--min-nnz", 1000))
    (entry,) = document["matrices"]
    assert entry["action"] == "failed"
    assert entry["result"]["status"] == "empty"
    assert entry["result"]["row_error"] is None
    assert entry["result"]["weights"]["median"] is None
    assert entry["error"] in document["errors"]


def test_every_key_is_documented(summarise):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "outputs.md").read_text() + (docs / "safety.md").read_text()
    assert keys_of(load(summarise("a.json"))) <= set(re.findall(r"`(\w+)`", page))


def test_multiqc_content_shows_failures_and_no_markup(summarise, tmp_path):
    summary = summarise("a.json", "-r", "50000,500000", "--min-nnz", 100)
    write_multiqc({"<i>": summary}, tmp_path / "content")
    samples, matrices = (
        load(tmp_path / "content" / f"hicbalance_{name}_mqc.json")["data"]
        for name in ("samples", "matrices")
    )
    assert samples["‹i›"]["converged"] == "1 of 2"
    statuses = {label: row["status"] for label, row in matrices.items()}
    assert statuses == {"‹i› 50 kb": "converged", "‹i› 500 kb": "empty"}


def test_multiqc_has_the_library_and_a_colour_for_each_reason(summarise, sample, tmp_path):
    write_multiqc({"a": summarise("a.json")}, tmp_path)
    samples, bins, curves = (
        load(tmp_path / f"hicbalance_{name}_mqc.json") for name in ("samples", "bins", "distances")
    )
    total = cooler.Cooler(f"{sample}::/resolutions/50000").pixels()["count"][:].sum()
    assert samples["data"]["a"]["contacts"] == total
    assert curves["data"]["a"][0][0] == 50_000
    assert len({look["color"] for look in bins["categories"].values()}) == len(bins["categories"])


def test_multiqc_keeps_the_files_of_one_run_apart(cli, make_cool, tmp_path):
    paths = [make_cool({"a": 50}, f"{n}.cool", contacts=n) for n in (100, 200)]
    assert cli("cool", *paths, "--shared-mask", "--json", tmp_path / "run.json").code == 0
    assert cli("multiqc", tmp_path / "run.json", "-o", tmp_path).code == 0
    samples = load(tmp_path / "hicbalance_samples_mqc.json")["data"]
    assert {k: row["contacts"] for k, row in samples.items()} == {
        "run 100": 5000,
        "run 200": 10_000,
    }
