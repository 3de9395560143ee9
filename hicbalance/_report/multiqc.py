"""Write MultiQC custom content from JSON summaries. `multiqc_rows.py` gathers its rows."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hicbalance._balance.reasons import Reason
from hicbalance._report.libraries import CONCERN_BADGES
from hicbalance._report.multiqc_rows import BalancingRows, Json, QualityRows
from hicbalance._report.tracks import LOOKS

_PARENT = {
    "parent_id": "hicbalance",
    "parent_name": "hicbalance",
    "parent_description": "Balances Hi-C contact maps by Newton's method.",
}
_RED_TO_GREEN = {"suffix": "%", "min": 0, "max": 100, "scale": "RdYlGn"}
_WHOLE = {"format": "{:,.0f}", "min": 0}
_PERCENT = {"suffix": "%", "min": 0, "max": 100}
_VERDICT = {
    "title": "Library",
    "description": "The table Libraries gives the reasons",
    "scale": False,
    "cond_formatting_rules": {
        "pass": [{"s_eq": "good"}, {"s_eq": "usable"}],
        "warn": [{"s_eq": CONCERN_BADGES["swapped"]}, {"s_eq": CONCERN_BADGES["departs"]}],
        "fail": [{"s_eq": CONCERN_BADGES["poor"]}],
    },
}
_SAMPLE_COLUMNS = {
    "verdict": _VERDICT,
    "condition": {"title": "Condition", "scale": False},
    "converged": {"title": "Balanced", "description": "Matrices that converged", "scale": False},
    "kept": {"title": "Bins kept", "description": "At the finest resolution", **_RED_TO_GREEN},
    "contacts": {"title": "Contacts", **_WHOLE},
    "cis_share": {"title": "Cis", "description": "Of all contacts", **_RED_TO_GREEN},
    "share_beyond_20kb": {
        "title": "Cis > 20 kb",
        "description": "Of all contacts",
        **_RED_TO_GREEN,
    },
    "duplicates": {"title": "Duplicates", "description": "Of the rows read", **_PERCENT},
    "slope": {"title": "Slope", "description": "Of contacts against distance", "format": "{:.2f}"},
    "scc": {
        "title": "SCC",
        "description": "The mean with the other samples of its condition, or else of its group",
        "format": "{:.3f}",
        "max": 1,
    },
}
_LIBRARY_COLUMNS = {"verdict": _VERDICT, "why": {"title": "Why", "scale": False}}
_PAIR_COLUMNS = {
    "scc": {"title": "SCC", "format": "{:.3f}", "max": 1},
    "ceiling": {
        "title": "Ceiling",
        "description": "The SCC that one library would give at these two depths",
        "format": "{:.3f}",
        "max": 1,
    },
    "scc_over_ceiling": {"title": "SCC over its ceiling", "format": "{:.3f}"},
    "resolution": {"title": "Resolution", "scale": False, **_WHOLE},
    "smoothing": {"title": "Smoothing", "description": "HiCRep's h", "scale": False, **_WHOLE},
}
_MATRIX_COLUMNS = {
    "status": {"title": "Status", "scale": False},
    "method": {"title": "Method", "scale": False},
    "bins": {"title": "Bins", **_WHOLE},
    "kept": {"title": "Bins kept", "description": "Bins that have a weight", **_RED_TO_GREEN},
    "median_contacts": {"title": "Contacts per bin", "description": "The median", **_WHOLE},
    "steps": {"title": "Steps", "description": "Newton steps", **_WHOLE},
    "row_error": {
        "title": "Row error",
        "description": "The worst relative error of a kept row, in the equation of its method",
        "format": "{:.1e}",
        "scale": False,
    },
    "stderr": {
        "title": "Weight error",
        "description": "The median standard error of a weight",
        "suffix": "%",
        "min": 0,
    },
    "warnings": {"title": "Warnings", "description": "The sample's log has their text", **_WHOLE},
}
_FAILURE_COLUMNS = {"cause": {"title": "Cause", "scale": False}}


def write_multiqc(
    summaries: Mapping[str, Path],
    folder: Path,
    failed: Mapping[str, str] | None = None,
    comparisons: Sequence[Path] = (),
) -> None:
    """Write the files that MultiQC picks up, given JSON summaries and the causes of failures.

    `comparisons` are the summaries of `hicbalance report`, whose samples have their own names.
    """
    balancing = BalancingRows()
    quality = QualityRows()
    for name, path in summaries.items():
        summary = _read(path)
        balancing.add_run(name, summary)
        quality.add_run(name, summary)
    for path in comparisons:
        quality.add_comparison(_read(path))

    samples = dict(balancing.samples)
    for label, row in quality.samples.items():
        samples[label] = samples.get(label, {}) | row
    for name, cause in (failed or {}).items():
        label = balancing.add_failure(name, cause)
        samples[label] = {"converged": "failed"}

    folder.mkdir(parents=True, exist_ok=True)
    for key, section in _sections(samples, balancing, quality).items():
        path = folder / f"hicbalance_{key}_mqc.json"
        if section["data"]:
            text = json.dumps({"id": f"hicbalance_{key}", **section}, indent=2)
            path.write_text(text + "\n", encoding="utf-8")
        else:
            # MultiQC would show the file that an earlier run left.
            path.unlink(missing_ok=True)


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _sections(samples: Json, balancing: BalancingRows, quality: QualityRows) -> dict[str, Json]:
    """Return the content of each file, by the part of its name that tells it from the others."""
    general_stats = {
        "plot_type": "generalstats",
        "namespace": "hicbalance",
        "headers": _SAMPLE_COLUMNS,
        "data": samples,
    }
    failures = _section(
        "Failed samples",
        "These have no complete result.",
        plot="table",
        config={"id": "hicbalance_failed"},
        headers=_FAILURE_COLUMNS,
        data=balancing.failures,
    )
    libraries = _section(
        "Libraries",
        "Whether each library worked.",
        plot="table",
        config={"id": "hicbalance_verdicts"},
        headers=_LIBRARY_COLUMNS,
        data=quality.libraries,
    )
    rows_read = _section(
        "Rows read",
        "Rows of the pairs files that were kept, and why the others were not.",
        plot="bargraph",
        config={"id": "hicbalance_fates", "ylab": "Rows"},
        data=quality.rows_read,
    )
    replicates = _section(
        "Replicates",
        "HiCRep's SCC of each pair of samples, averaged over chromosomes by their lengths.",
        plot="table",
        config={"id": "hicbalance_pairs", "col1_header": "Pair"},
        headers=_PAIR_COLUMNS,
        data=quality.pairs,
    )
    matrices = _section(
        "Matrices",
        "How balancing ended.",
        plot="table",
        config={"col1_header": "Matrix"},
        headers=_MATRIX_COLUMNS,
        data=balancing.matrices,
    )
    masked_bins = _section(
        "Masked bins",
        "Bins that are kept, and why the others are not.",
        plot="bargraph",
        config={"ylab": "Bins", "cpswitch_c_active": False},
        categories={reason.label: {"color": LOOKS[reason].colour} for reason in Reason},
        data=balancing.masked_bins,
    )
    distances = _section(
        "Contact frequency",
        "The share of all contacts in one pixel at each distance, at the finest resolution.",
        plot="linegraph",
        config={"xlab": "Distance (bp)", "ylab": "Share", "xlog": True, "ylog": True},
        data=quality.curves | balancing.curves,
    )
    return {
        "failures": failures,
        "samples": general_stats,
        "libraries": libraries,
        "rows": rows_read,
        "replicates": replicates,
        "matrices": matrices,
        "bins": masked_bins,
        "distances": distances,
    }


def _section(name: str, description: str, plot: str, config: Json, **content: Any) -> Json:
    return {
        **_PARENT,
        "section_name": name,
        "description": description,
        "plot_type": plot,
        "pconfig": {"id": f"hicbalance_{plot}", "title": f"hicbalance: {name}", **config},
        **content,
    }
