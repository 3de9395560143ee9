"""MultiQC custom content, made from JSON summaries."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hicbalance._balance.reasons import Reason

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
}
_MATRIX_COLUMNS = {
    "status": {"title": "Status", "scale": False},
    "method": {"title": "Method", "scale": False},
    "bins": {"title": "Bins", **_WHOLE},
    "kept": {"title": "Bins kept", "description": "Bins that have a weight", **_KEPT},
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
    samples, matrices, bins, causes = {}, {}, {}, {}
    for name, path in summaries.items():
        sample = name.translate(_LOOKALIKES)
        summary = json.loads(path.read_text(encoding="utf-8"))
        entries = summary["matrices"]
        if summary["errors"]:
            causes[sample] = summary["errors"][0]
        samples[sample] = _sample_row(entries)
        by_size = len({entry["resolution"] for entry in entries} - {None}) == len(entries)
        for entry in entries:
            # MultiQC keeps only what follows a slash.
            group = entry["group"].rpartition("/")[2].translate(_LOOKALIKES)
            label = f"{sample} {_size(entry['resolution']) if by_size else group}".strip()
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
        | {"categories": [reason.label for reason in Reason], "data": bins},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for key, section in sections.items():
        path = folder / f"hicbalance_{key}_mqc.json"
        if section["data"]:
            text = json.dumps({"id": f"hicbalance_{key}", **section}, indent=2)
            path.write_text(text + "\n", encoding="utf-8")
        else:
            path.unlink(missing_ok=True)  # An earlier run's would be shown.


def _section(name: str, description: str, plot: str, **settings: Any) -> dict[str, Any]:
    return _PARENT | {
        "section_name": name,
        "description": description,
        "plot_type": plot,
        "pconfig": {"id": f"hicbalance_{plot}", "title": f"hicbalance: {name}", **settings},
    }


def _sample_row(entries: list[dict[str, Any]]) -> dict[str, Any]:
    rows = [_matrix_row(entry) for entry in entries]
    converged = sum(row["status"] == "converged" for row in rows)
    finest = max(rows, key=lambda row: row.get("bins", 0), default={})
    return {"converged": f"{converged} of {len(rows)}", "kept": finest.get("kept", 0)}


def _matrix_row(entry: dict[str, Any]) -> dict[str, Any]:
    row = {"status": entry["action"], "warnings": len(entry["warnings"])}
    if result := entry["result"]:
        row |= {key: result[key] for key in ("bins", "steps", "row_error")}
        # Summaries from release 0.1.0 have neither.
        row |= {"method": result["settings"].get("method", "exact"), "stderr": result.get("stderr")}
        row["kept"] = 100 * result["kept"] / result["bins"]
        # A matrix can converge and then fail to be stored.
        if not (entry["error"] and result["status"] == "converged"):
            row["status"] = result["status"]
    return {key: value for key, value in row.items() if value is not None}


def _size(bp: int) -> str:
    if bp % 1000:
        return f"{bp} bp"
    return f"{bp // 1000} kb" if bp % 1_000_000 else f"{bp // 1_000_000} Mb"
