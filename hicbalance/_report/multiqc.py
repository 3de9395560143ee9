"""MultiQC custom content, made from JSON summaries."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hicbalance._balance.reasons import Reason
from hicbalance._report.axes import show_length
from hicbalance._report.tracks import LOOKS

_PARENT = {
    "parent_id": "hicbalance",
    "parent_name": "hicbalance",
    "parent_description": "Balances Hi-C contact maps by Newton's method.",
}
_KEPT = {"suffix": "%", "min": 0, "max": 100, "scale": "RdYlGn"}
_WHOLE = {"format": "{:,.0f}", "min": 0}
_SAMPLE_COLUMNS = {
    "converged": {"title": "Balanced", "description": "Matrices that converged", "scale": False},
    "kept": {"title": "Bins kept", "description": "At the finest resolution", **_KEPT},
    "contacts": {"title": "Contacts", **_WHOLE},
    "cis_share": {"title": "Cis", "description": "Of all contacts", **_KEPT},
    "share_beyond_20kb": {"title": "Cis > 20 kb", "description": "Of all contacts", **_KEPT},
}
_MATRIX_COLUMNS = {
    "status": {"title": "Status", "scale": False},
    "method": {"title": "Method", "scale": False},
    "bins": {"title": "Bins", **_WHOLE},
    "kept": {"title": "Bins kept", "description": "Bins that have a weight", **_KEPT},
    "median_contacts": {"title": "Contacts a bin", "description": "The median", **_WHOLE},
    "steps": {"title": "Steps", "description": "Newton steps", **_WHOLE},
    "row_error": {
        "title": "Row error",
        "description": "The worst relative error of a kept row, in the equation of its method",
        "format": "{:.1e}",
        "scale": False,
    },
    "stderr": {
        "title": "Weight error",
        "description": "The median standard error of a log weight",
        "format": "{:.2f}",
        "min": 0,
    },
    "warnings": {"title": "Warnings", "description": "The sample's log has their text", **_WHOLE},
}
_FAILURE_COLUMNS = {"cause": {"title": "Cause", "scale": False}}
# MultiQC would show a tag in a name as markup.
_LOOKALIKES = str.maketrans("<>", "‹›")


def write_multiqc(
    summaries: Mapping[str, Path], folder: Path, failed: Mapping[str, str] | None = None
) -> None:
    """Write the files that MultiQC picks up, given JSON summaries and the causes of failures."""
    samples, matrices, bins, causes, curves = {}, {}, {}, {}, {}
    for name, entries, errors in _samples(summaries):
        sample = name.translate(_LOOKALIKES)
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
            group = entry["group"].rpartition("/")[2].translate(_LOOKALIKES)
            label = f"{sample} {show_length(entry['resolution']) if by_size else group}".strip()
            matrices[label] = _matrix_row(entry)
            if result := entry["result"]:
                bins[label] = {"kept": result["kept"], **result["masked"]}
    for name, cause in (failed or {}).items():
        sample = name.translate(_LOOKALIKES)
        samples[sample], causes[sample] = {"converged": "failed"}, cause
    failures = {sample: {"cause": cause.translate(_LOOKALIKES)} for sample, cause in causes.items()}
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


def _samples(summaries: Mapping[str, Path]) -> Iterator[tuple[str, list[Any], list[str]]]:
    """Yield each sample's name, matrices and errors. A run on several files has one for each."""
    for name, path in summaries.items():
        summary, by_file = json.loads(path.read_text(encoding="utf-8")), dict[str, list[Any]]()
        for entry in summary["matrices"]:
            by_file.setdefault(entry["path"], []).append(entry)
        if len(by_file) < 2:
            yield name, summary["matrices"], summary["errors"]
            continue
        stems = [Path(file).stem for file in by_file]
        for stem, (file, entries) in zip(stems, by_file.items(), strict=True):
            label = stem if stems.count(stem) == 1 else file.replace("/", " ")
            yield f"{name} {label}", entries, [each["error"] for each in entries if each["error"]]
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
    library = finest.get("library") or {}
    for key, factor in {"contacts": 1, "cis_share": 100, "share_beyond_20kb": 100}.items():
        if library.get(key) is not None:
            row[key] = factor * library[key]
    return row


def _matrix_row(entry: dict[str, Any]) -> dict[str, Any]:
    row = {"status": entry["action"], "warnings": len(entry["warnings"])}
    if result := entry["result"]:
        row |= {key: result[key] for key in ("bins", "steps", "row_error")}
        # Summaries from release 0.1.0 have neither.
        row |= {"method": result["settings"].get("method", "exact"), "stderr": result.get("stderr")}
        row["median_contacts"] = result["settings"].get("median_contacts")
        row["kept"] = 100 * result["kept"] / result["bins"]
        # A matrix can converge and then fail to be stored.
        if not (entry["error"] and result["status"] == "converged"):
            row["status"] = result["status"]
    return {key: value for key, value in row.items() if value is not None}
