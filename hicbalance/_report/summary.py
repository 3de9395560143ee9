"""Write the JSON summary of a run. docs/outputs.md describes the format."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.distances import Library
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result, typical_error
from hicbalance._formats.sources import Facts
from hicbalance._jobs.quality.experiment import Experiment, Replicates
from hicbalance._jobs.quality.replicates import over_ceiling
from hicbalance._jobs.quality.specimens import Specimen
from hicbalance._jobs.tasks import Outcome
from hicbalance._report.text import valid_unicode
from hicbalance._version import __version__

FORMAT = "hicbalance-summary"
# The version is raised when a key goes or changes its meaning, but not when one is added.
FORMAT_VERSION = 1
# A pair of samples has scores for the longest chromosomes only, since a draft has thousands.
MAX_SCORED_CHROMOSOMES = 100
# A bin that hicbalance masks never has these reasons.
_UNCOUNTED_REASONS = (Reason.KEPT, Reason.UNRECORDED)
# These attributes are stored for cooler's readers, and are not settings.
_COOLER_ATTRIBUTES = ("scale", "var", "converged", "divisive_weights")


def describe(outcome: Outcome) -> dict[str, Any]:
    """Return one matrix's entry, whose size does not grow with the bins or chromosomes."""
    result = outcome.result
    library = result.details.library if result else outcome.library
    return {
        "path": str(outcome.address.path),
        "group": outcome.address.group or "/",
        "resolution": outcome.binsize,
        "action": outcome.action,
        "error": None if outcome.error is None else str(outcome.error),
        "warnings": list(outcome.warnings),
        "seconds": round(outcome.seconds, 3),
        "library": None if library is None else _describe_library(library),
        "result": None if result is None else _describe_result(result),
    }


def write_summary(
    matrices: Sequence[dict[str, Any]],
    target: Path,
    errors: Sequence[str],
    facts: Facts,
    experiment: Experiment | None,
) -> None:
    """Write the document. `errors` may add failures that belong to no single matrix."""
    experiment = experiment or Experiment()
    failures = [matrix["error"] for matrix in matrices if matrix["error"]]
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "hicbalance_version": __version__,
        "errors": list(dict.fromkeys([*failures, *errors])),
        **facts,
        "samples": [_describe_specimen(specimen) for specimen in experiment.specimens],
        "replicates": [_describe_replicates(group) for group in experiment.replicates],
        "matrices": list(matrices),
    }
    with target.open("w", encoding="utf-8") as file:
        json.dump(_with_valid_unicode(document), file, indent=2, allow_nan=False)
        file.write("\n")


def _with_valid_unicode(value: Any) -> Any:
    if isinstance(value, str):
        return valid_unicode(value)
    if isinstance(value, list | tuple):
        return [_with_valid_unicode(item) for item in value]
    if isinstance(value, dict):
        return {_with_valid_unicode(key): _with_valid_unicode(item) for key, item in value.items()}
    return value


def _describe_result(result: Result) -> dict[str, Any]:
    masked = result.masked
    reasons = [reason.label for reason in Reason if reason not in _UNCOUNTED_REASONS]
    history = [
        {"step": int(step), "row_error": _number(error), "passes": int(passes)}
        for step, error, passes in result.history
    ]
    settings = dict(sorted(result.stats.items()))
    for name in _COOLER_ATTRIBUTES:
        settings.pop(name, None)
    return {
        "status": result.status,
        "bins": len(result.weights),
        "kept": result.kept,
        "masked": {reason: masked.get(reason, 0) for reason in reasons},
        "weights": _describe_weights(result.weights),
        "stderr": _number(typical_error(result.stderr)),
        "row_error": _number(result.error),
        "steps": result.steps,
        "history": history,
        "settings": settings,
    }


def _describe_weights(weights: Vector) -> dict[str, float | None]:
    kept = weights[np.isfinite(weights)]
    if not len(kept):
        return {"min": None, "median": None, "max": None}
    lowest, median, highest = np.quantile(kept, [0, 0.5, 1])
    return {"min": _number(lowest), "median": _number(median), "max": _number(highest)}


def _describe_library(library: Library) -> dict[str, Any]:
    return {
        "contacts": library.contacts,
        "cis_share": _number(library.cis_share),
        "share_beyond_20kb": _number(library.far_share),
        "slope": _number(library.slope),
        "distances": library.distances.round().tolist(),
        "frequencies": library.frequencies.tolist(),
    }


def _describe_specimen(specimen: Specimen) -> dict[str, Any]:
    rows = specimen.rows
    return {
        "name": specimen.name,
        "path": str(specimen.address.path),
        "group": specimen.address.group or "/",
        "condition": specimen.condition,
        "verdict": specimen.grade.word,
        "detail": specimen.grade.detail,
        "concerns": [concern._asdict() for concern in specimen.concerns],
        "rows": None if rows is None else rows._asdict(),
        "library": _describe_library(specimen.library),
        "usable_resolution": specimen.usable_resolution,
        "mean_scc": _number(specimen.mean_scc),
    }


def _describe_replicates(group: Replicates) -> dict[str, Any]:
    agreement = group.agreement
    names = [member.name for member in group.members]
    ratios = over_ceiling(agreement.scc, agreement.ceiling)
    longest_first = np.argsort(-agreement.lengths, kind="stable")
    scored = np.sort(longest_first[:MAX_SCORED_CHROMOSOMES])
    chromosomes = [agreement.chromosomes[index] for index in scored]
    pairs = []
    for index, (first, second) in enumerate(agreement.pairs):
        scores = map(_number, agreement.by_chromosome.scc[scored, index].tolist())
        pair = {
            "sample1": names[first],
            "sample2": names[second],
            "scc": _number(agreement.scc[index]),
            "ceiling": _number(agreement.ceiling[index]),
            "scc_over_ceiling": _number(ratios[index]),
            "chromosomes": dict(zip(chromosomes, scores, strict=True)),
        }
        pairs.append(pair)
    return {"samples": names, **agreement.scale._asdict(), "pairs": pairs}


def _number(value: float) -> float | None:
    """Give None for NaN and infinity, which JSON cannot hold."""
    return float(value) if math.isfinite(value) else None
