"""Gather the rows of MultiQC's tables and plots from JSON summaries."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hicbalance._balance.display import show_length
from hicbalance._report.libraries import CONCERN_BADGES
from hicbalance._report.text import valid_unicode

Json = dict[str, Any]

_ANGLE_LOOKALIKES = str.maketrans("<>", "‹›")
_PAIR_KEYS = ("scc", "ceiling", "scc_over_ceiling", "resolution", "smoothing")


class QualityRows:
    """The rows on libraries and replicates. A later summary of a sample replaces an earlier one."""

    def __init__(self) -> None:
        self.samples: dict[str, Json] = {}
        self.libraries: dict[str, Json] = {}
        self.rows_read: dict[str, Json] = {}
        self.pairs: dict[str, Json] = {}
        self.curves: dict[str, list[Any]] = {}

    def add_run(self, name: str, summary: Json) -> None:
        """Take in the summary of a run that balanced the sample `name`."""
        self._add(summary, _labels_by_path(name, summary))

    def add_comparison(self, summary: Json) -> None:
        """Take in the summary of `hicbalance report`, whose samples keep their own names."""
        self._add(summary, {})

    def _add(self, summary: Json, labels_by_path: Mapping[str, str]) -> None:
        # A summary from release 0.3.0 or earlier has neither samples nor replicates.
        specimens = summary.get("samples", [])
        specimens_in_file = Counter(specimen["path"] for specimen in specimens)
        labels = {}
        for specimen in specimens:
            name = specimen["name"]
            label = labels_by_path.get(specimen["path"], name)
            if labels_by_path and specimens_in_file[specimen["path"]] > 1:
                label = f"{label} {name}"
            # MultiQC keeps only what follows a slash.
            labels[name] = _as_text(label.replace("/", " "))
            self._add_specimen(labels[name], specimen)

        for group in summary.get("replicates", []):
            for pair in group["pairs"]:
                names = (pair["sample1"], pair["sample2"])
                label = " and ".join(labels.get(name, _as_text(name)) for name in names)
                figures = group | pair
                self.pairs[label] = _without_none({key: figures[key] for key in _PAIR_KEYS})

    def _add_specimen(self, label: str, specimen: Json) -> None:
        verdict = _verdict_on(specimen)
        messages = [concern["message"] for concern in specimen["concerns"]]
        why = "; ".join(messages) if messages else specimen["detail"]
        self.libraries[label] = {"verdict": verdict, "why": _as_text(why)}

        library = specimen["library"]
        if library["distances"]:
            self.curves[label] = _curve_of(library)
        row = {"verdict": verdict, "slope": library["slope"], **_library_figures(library)}
        row["scc"] = specimen["mean_scc"]
        if specimen["condition"]:
            row["condition"] = _as_text(specimen["condition"])

        rows = specimen["rows"]
        if rows:
            row["duplicates"] = 100 * rows["dropped"].get("duplicate", 0) / rows["read"]
            counts = {"kept": rows["kept"], **rows["dropped"]}
            self.rows_read[label] = {_as_text(cause): count for cause, count in counts.items()}
        self.samples[label] = _without_none(row)


class BalancingRows:
    """The rows on how each sample and each of its matrices was balanced."""

    def __init__(self) -> None:
        self.samples: dict[str, Json] = {}
        self.matrices: dict[str, Json] = {}
        self.masked_bins: dict[str, Json] = {}
        self.failures: dict[str, Json] = {}
        self.curves: dict[str, list[Any]] = {}

    def add_run(self, name: str, summary: Json) -> None:
        """Take in the summary of a run, which has a sample for each file that it balanced."""
        matrices = summary["matrices"]
        labels_by_path = _labels_by_path(name, summary)
        if len(labels_by_path) < 2:
            self._add_sample(name, matrices, summary["errors"])
            return
        for path, label in labels_by_path.items():
            own = [matrix for matrix in matrices if matrix["path"] == path]
            self._add_sample(label, own, [matrix["error"] for matrix in own if matrix["error"]])
        matrix_errors = {matrix["error"] for matrix in matrices}
        other_errors = [error for error in summary["errors"] if error not in matrix_errors]
        if other_errors:
            self._add_sample(name, [], other_errors)

    def add_failure(self, name: str, cause: str) -> str:
        """List a sample as failed, and return its label."""
        label = _as_text(name)
        self.failures[label] = {"cause": _as_text(cause)}
        return label

    def _add_sample(self, name: str, matrices: list[Json], errors: list[str]) -> None:
        label = _as_text(name)
        if errors:
            self.add_failure(name, errors[0])

        converged = sum(_matrix_row(matrix)["status"] == "converged" for matrix in matrices)
        row: Json = {"converged": f"{converged} of {len(matrices)}", "kept": 0}
        if matrices:
            finest = max(matrices, key=_bins_of)
            library = finest.get("library") or {}
            row["kept"] = _matrix_row(finest).get("kept", 0)
            row |= _library_figures(library)
            if library.get("distances"):
                self.curves[label] = _curve_of(library)
        self.samples[label] = row

        resolutions = {matrix["resolution"] for matrix in matrices} - {None}
        resolutions_differ = len(resolutions) == len(matrices)
        for matrix in matrices:
            if resolutions_differ:
                which = show_length(matrix["resolution"])
            else:
                # MultiQC keeps only what follows a slash.
                which = _as_text(matrix["group"].rpartition("/")[2])
            self._add_matrix(f"{label} {which}".strip(), matrix)

    def _add_matrix(self, label: str, matrix: Json) -> None:
        self.matrices[label] = _matrix_row(matrix)
        result = matrix["result"]
        if result:
            self.masked_bins[label] = {"kept": result["kept"], **result["masked"]}


def _as_text(text: str) -> str:
    """Keep a user's text from being markup, since MultiQC does not escape a tag in a name."""
    return valid_unicode(text).translate(_ANGLE_LOOKALIKES)


def _without_none(row: Json) -> Json:
    return {key: value for key, value in row.items() if value is not None}


def _labels_by_path(name: str, summary: Json) -> dict[str, str]:
    """Name the sample of each file in the run `name`. Of several, each adds its own name."""
    paths = list(dict.fromkeys(matrix["path"] for matrix in summary["matrices"]))
    if len(paths) < 2:
        return dict.fromkeys(paths, name)
    stems = [Path(path).stem for path in paths]
    labels = {}
    for stem, path in zip(stems, paths, strict=True):
        own_name = stem if stems.count(stem) == 1 else path.replace("/", " ")
        labels[path] = f"{name} {own_name}"
    return labels


def _verdict_on(specimen: Json) -> str:
    kinds = {concern["kind"] for concern in specimen["concerns"]}
    for kind, badge in CONCERN_BADGES.items():
        if kind in kinds:
            return badge
    return str(specimen["verdict"] or "no verdict")


def _curve_of(library: Json) -> list[Any]:
    return list(zip(library["distances"], library["frequencies"], strict=True))


def _library_figures(library: Json) -> Json:
    """Return the contacts of a library, and its shares as percentages."""
    figures = {"contacts": library.get("contacts")}
    for key in ("cis_share", "share_beyond_20kb"):
        if library.get(key) is not None:
            figures[key] = 100 * library[key]
    return _without_none(figures)


def _bins_of(matrix: Json) -> int:
    return int(matrix["result"]["bins"]) if matrix["result"] else 0


def _matrix_row(matrix: Json) -> Json:
    row = {"status": matrix["action"], "warnings": len(matrix["warnings"])}
    result = matrix["result"]
    if not result:
        return row
    for key in ("bins", "steps", "row_error"):
        row[key] = result[key]
    # A summary from release 0.1.0 has neither a method nor standard errors.
    row["method"] = result["settings"].get("method", "exact")
    if result.get("stderr") is not None:
        row["stderr"] = 100 * result["stderr"]
    row["median_contacts"] = result["settings"].get("median_contacts")
    row["kept"] = 100 * result["kept"] / result["bins"]
    failed_to_store = matrix["error"] and result["status"] == "converged"
    if not failed_to_store:
        row["status"] = result["status"]
    return _without_none(row)
