"""MultiQC custom content, made from JSON summaries."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hicbalance._balance.reasons import Reason
from hicbalance._report.libraries import BADGES
from hicbalance._report.multiqc_quality import LOOKALIKES, Quality, library_row
from hicbalance._report.text import show_length
from hicbalance._report.tracks import LOOKS

_PARENT = {
    "parent_id": "hicbalance",
    "parent_name": "hicbalance",
    "parent_description": "Balances Hi-C contact maps by Newton's method.",
}
_KEPT = {"suffix": "%", "min": 0, "max": 100, "scale": "RdYlGn"}
_WHOLE = {"format": "{:,.0f}", "min": 0}
_PERCENT = {"suffix": "%", "min": 0, "max": 100}
_VERDICT = {
    "title": "Library",
    "description": "The table Libraries gives the reasons",
    "scale": False,
    "cond_formatting_rules": {
        "pass": [{"s_eq": "good"}, {"s_eq": "usable"}],
        "warn": [{"s_eq": BADGES["swapped"]}, {"s_eq": BADGES["departs"]}],
        "fail": [{"s_eq": BADGES["poor"]}],
    },
}
_SAMPLE_COLUMNS = {
    "verdict": _VERDICT,
    "condition": {"title": "Condition", "scale": False},
    "converged": {"title": "Balanced", "description": "Matrices that converged", "scale": False},
    "kept": {"title": "Bins kept", "description": "At the finest resolution", **_KEPT},
    "contacts": {"title": "Contacts", **_WHOLE},
    "cis_share": {"title": "Cis", "description": "Of all contacts", **_KEPT},
    "share_beyond_20kb": {"title": "Cis > 20 kb", "description": "Of all contacts", **_KEPT},
    "duplicates": {"title": "Duplicates", "description": "Of the rows read", **_PERCENT},
    "slope": {"title": "Slope", "description": "Of contact frequency", "format": "{:.2f}"},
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
    "ceiling": {"title": "Ceiling", "description": "At these depths", "format": "{:.3f}", "max": 1},
    "scc_over_ceiling": {"title": "SCC over its ceiling", "format": "{:.3f}"},
    "resolution": {"title": "Resolution", "scale": False, **_WHOLE},
    "smoothing": {"title": "Smoothing", "description": "HiCRep's h", "scale": False, **_WHOLE},
}
_MATRIX_COLUMNS = {
    "status": {"title": "Status", "scale": False},
    "method": {"title": "Method", "scale": False},
    "bins": {"title": "Bins", **_WHOLE},
    "kept": {"title": "Bins kept", "description": "Bins that have a weight", **_KEPT},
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
    documents = {name: _read(path) for name, path in summaries.items()}
    quality = Quality()
    for name, document in documents.items():
        quality.add(document, _file_labels(name, document))
    for path in comparisons:
        quality.add(_read(path), {})
    samples, matrices, bins, causes, curves = {}, {}, {}, {}, {}
    for name, entries, errors in _samples(documents):
        sample = name.translate(LOOKALIKES)
        if errors:
            causes[sample] = errors[0]
        finest: Any = max(
            entries, key=lambda entry: (entry["result"] or {}).get("bins", 0), default={}
        )
        samples[sample] = _sample_row(entries, finest)
        if (library := finest.get("library")) and library["distances"]:
            curves[sample] = [*zip(library["distances"], library["frequencies"], strict=True)]
        by_size = len({entry["resolution"] for entry in entries} - {None}) == len(entries)
        for entry in entries:
            # MultiQC keeps only what follows a slash.
            group = entry["group"].rpartition("/")[2].translate(LOOKALIKES)
            label = f"{sample} {show_length(entry['resolution']) if by_size else group}".strip()
            matrices[label] = _matrix_row(entry)
            if result := entry["result"]:
                bins[label] = {"kept": result["kept"], **result["masked"]}
    for sample, row in quality.samples.items():
        samples[sample] = samples.get(sample, {}) | row
    curves = quality.curves | curves
    for name, cause in (failed or {}).items():
        sample = name.translate(LOOKALIKES)
        samples[sample], causes[sample] = {"converged": "failed"}, cause
    failures = {sample: {"cause": cause.translate(LOOKALIKES)} for sample, cause in causes.items()}
    sections: dict[str, dict[str, Any]] = {
        "failures": _section(
            "Failed samples", "These have no complete result.", "table", id="hicbalance_failed"
        )
        | {"headers": _FAILURE_COLUMNS, "data": failures},
        "samples": {
            "plot_type": "generalstats",
            "namespace": "hicbalance",
            "headers": _SAMPLE_COLUMNS,
            "data": samples,
        },
        "libraries": _section(
            "Libraries", "Whether each library worked.", "table", id="hicbalance_verdicts"
        )
        | {"headers": _LIBRARY_COLUMNS, "data": quality.libraries},
        "rows": _section(
            "Rows read",
            "Where the rows of the contact lists went.",
            "bargraph",
            id="hicbalance_fates",
            ylab="Rows",
        )
        | {"data": quality.rows},
        "replicates": _section(
            "Replicates",
            "HiCRep's SCC of each pair, as the mean of the chromosomes by their lengths.",
            "table",
            id="hicbalance_pairs",
            col1_header="Pair",
        )
        | {"headers": _PAIR_COLUMNS, "data": quality.pairs},
        "matrices": _section("Matrices", "How balancing ended.", "table", col1_header="Matrix")
        | {"headers": _MATRIX_COLUMNS, "data": matrices},
        "bins": _section(
            "Masked bins",
            "Bins that are kept, and why the others are not.",
            "bargraph",
            ylab="Bins",
            cpswitch_c_active=False,
        )
        | {"categories": {r.label: {"color": LOOKS[r][1]} for r in Reason}, "data": bins},
        "distances": _section(
            "Contact frequency",
            "The share of all contacts that one pixel of the finest level has, by its distance.",
            "linegraph",
            **{"xlab": "Distance (bp)", "ylab": "Share", "xlog": True, "ylog": True},
        )
        | {"data": curves},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for key, section in sections.items():
        path = folder / f"hicbalance_{key}_mqc.json"
        if section["data"]:
            text = json.dumps({"id": f"hicbalance_{key}", **section}, indent=2)
            path.write_text(text + "\n", encoding="utf-8")
        else:
            path.unlink(missing_ok=True)  # An earlier run's would be shown.


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _file_labels(name: str, summary: Any) -> dict[str, str]:
    """Return the sample's name for each file of a run. A run on several has one for each."""
    files = list(dict.fromkeys(entry["path"] for entry in summary["matrices"]))
    if len(files) < 2:
        return dict.fromkeys(files, name)
    stems = [Path(file).stem for file in files]
    labels = {}
    for stem, file in zip(stems, files, strict=True):
        label = stem if stems.count(stem) == 1 else file.replace("/", " ")
        labels[file] = f"{name} {label}"
    return labels


def _samples(summaries: Mapping[str, Any]) -> Iterator[tuple[str, list[Any], list[str]]]:
    """Yield each sample's name, matrices and errors."""
    for name, summary in summaries.items():
        labels = _file_labels(name, summary)
        if len(labels) < 2:
            yield name, summary["matrices"], summary["errors"]
            continue
        for file, label in labels.items():
            entries = [entry for entry in summary["matrices"] if entry["path"] == file]
            yield label, entries, [entry["error"] for entry in entries if entry["error"]]
        told = {entry["error"] for entry in summary["matrices"]}
        if others := [error for error in summary["errors"] if error not in told]:
            yield name, [], others


def _section(name: str, description: str, plot: str, **settings: Any) -> dict[str, Any]:
    return _PARENT | {
        "section_name": name,
        "description": description,
        "plot_type": plot,
        "pconfig": {"id": f"hicbalance_{plot}", "title": f"hicbalance: {name}", **settings},
    }


def _sample_row(entries: list[dict[str, Any]], finest: dict[str, Any]) -> dict[str, Any]:
    converged = sum(_matrix_row(entry)["status"] == "converged" for entry in entries)
    kept = _matrix_row(finest).get("kept", 0) if finest else 0
    row = {"converged": f"{converged} of {len(entries)}", "kept": kept}
    return row | library_row(finest.get("library") or {})


def _matrix_row(entry: dict[str, Any]) -> dict[str, Any]:
    row = {"status": entry["action"], "warnings": len(entry["warnings"])}
    if result := entry["result"]:
        row |= {key: result[key] for key in ("bins", "steps", "row_error")}
        # Summaries from release 0.1.0 have neither.
        row["method"] = result["settings"].get("method", "exact")
        if result.get("stderr") is not None:
            row["stderr"] = 100 * result["stderr"]
        row["median_contacts"] = result["settings"].get("median_contacts")
        row["kept"] = 100 * result["kept"] / result["bins"]
        # A matrix can converge and then fail to be stored.
        if not (entry["error"] and result["status"] == "converged"):
            row["status"] = result["status"]
    return {key: value for key, value in row.items() if value is not None}
