"""MultiQC's rows on libraries and replicates, from the JSON summaries."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from hicbalance._report.libraries import BADGES

# MultiQC would show a tag in a name as markup.
LOOKALIKES = str.maketrans("<>", "‹›")
_PAIR_KEYS = ("scc", "ceiling", "scc_over_ceiling", "resolution", "smoothing")


class Quality:
    """The rows on libraries and replicates. A later summary of a sample replaces an earlier one."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[str, Any]] = {}
        self.libraries: dict[str, dict[str, str]] = {}
        self.rows: dict[str, dict[str, int]] = {}
        self.pairs: dict[str, dict[str, Any]] = {}
        self.curves: dict[str, list[Any]] = {}

    def add(self, summary: Any, labels: Mapping[str, str]) -> None:
        """Take in a summary whose files have these `labels`. One of release 0.3.0 adds nothing."""
        specimens = summary.get("samples", [])
        paths = Counter(specimen["path"] for specimen in specimens)
        known = {}
        for specimen in specimens:
            label = labels.get(specimen["path"], specimen["name"])
            is_one_of_several = bool(labels) and paths[specimen["path"]] > 1
            if is_one_of_several:
                label = f"{label} {specimen['name']}"
            # MultiQC keeps only what follows a slash.
            known[specimen["name"]] = label.replace("/", " ").translate(LOOKALIKES)
        pairs = [group | pair for group in summary.get("replicates", []) for pair in group["pairs"]]
        for specimen in specimens:
            self._add_specimen(known[specimen["name"]], specimen)
        for pair in pairs:
            names = (pair["sample1"], pair["sample2"])
            label = " and ".join(known.get(name, name.translate(LOOKALIKES)) for name in names)
            self.pairs[label] = {key: pair[key] for key in _PAIR_KEYS if pair[key] is not None}

    def _add_specimen(self, label: str, specimen: Any) -> None:
        concerns = specimen["concerns"]
        library = specimen["library"]
        kinds = [concern["kind"] for concern in concerns]
        badges = [badge for kind, badge in BADGES.items() if kind in kinds]
        verdict = badges[0] if badges else specimen["verdict"] or "no verdict"
        why = "; ".join(concern["message"] for concern in concerns) or specimen["detail"]
        if library["distances"]:
            self.curves[label] = [*zip(library["distances"], library["frequencies"], strict=True)]
        self.libraries[label] = {"verdict": verdict, "why": why.translate(LOOKALIKES)}
        row = {"verdict": verdict, "slope": library["slope"], **library_row(library)}
        row["scc"] = specimen["mean_scc"]
        if specimen["condition"]:
            row["condition"] = specimen["condition"].translate(LOOKALIKES)
        if rows := specimen["rows"]:
            row["duplicates"] = 100 * rows["dropped"].get("duplicate", 0) / rows["read"]
            fates = {"kept": rows["kept"], **rows["dropped"]}
            self.rows[label] = {fate.translate(LOOKALIKES): n for fate, n in fates.items()}
        self.samples[label] = {key: value for key, value in row.items() if value is not None}


def library_row(library: dict[str, Any]) -> dict[str, Any]:
    row = {}
    for key, factor in {"contacts": 1, "cis_share": 100, "share_beyond_20kb": 100}.items():
        if library.get(key) is not None:
            row[key] = factor * library[key]
    return row
