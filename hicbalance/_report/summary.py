"""The JSON summary of a run. docs/outputs.md describes the format."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._balance.distances import Library
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result, typical_error
from hicbalance._formats.sources import Facts
from hicbalance._jobs.quality.experiment import Experiment, Replicates
from hicbalance._jobs.quality.replicates import over_ceiling
from hicbalance._jobs.quality.specimens import Specimen
from hicbalance._jobs.tasks import Outcome
from hicbalance._version import __version__

FORMAT = "hicbalance-summary"
FORMAT_VERSION = 1  # Raised when a key goes or changes its meaning, not when one is added.
MOST_CHROMOSOMES = 100  # Each pair lists the longest, since a draft has thousands.
_NOT_COUNTED = (Reason.KEPT, Reason.UNRECORDED)
_NOT_SETTINGS = ("scale", "var", "converged", "divisive_weights")


def describe(outcome: Outcome) -> dict[str, Any]:
    """Return one matrix's entry, whose size does not grow with the bins or chromosomes."""
    return {
        "path": str(outcome.address.path),
        "group": outcome.address.group or "/",
        "resolution": outcome.binsize,
        "action": outcome.action,
        "error": None if outcome.error is None else str(outcome.error),
        "warnings": list(outcome.warnings),
        "seconds": round(outcome.seconds, 3),
        "library": _describe_library(
            outcome.result.details.library if outcome.result else outcome.library
        ),
        "result": None if outcome.result is None else _describe_result(outcome.result),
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
        json.dump(document, file, indent=2, allow_nan=False)
        file.write("\n")


def _describe_result(result: Result) -> dict[str, Any]:
    weights, masked = result.weights[np.isfinite(result.weights)], result.masked
    spread = np.quantile(weights, [0, 0.5, 1]) if len(weights) else [math.nan] * 3
    return {
        "status": result.status,
        "bins": len(result.weights),
        "kept": result.kept,
        "masked": {r.label: masked.get(r.label, 0) for r in Reason if r not in _NOT_COUNTED},
        "weights": dict(zip(("min", "median", "max"), map(_number, spread), strict=True)),
        "stderr": _number(typical_error(result.stderr)),
        "row_error": _number(result.error),
        "steps": result.steps,
        "history": [
            {"step": int(step), "row_error": _number(error), "passes": int(passes)}
            for step, error, passes in result.history
        ],
        "settings": {k: v for k, v in sorted(result.stats.items()) if k not in _NOT_SETTINGS},
    }


def _describe_library(library: Library | None) -> dict[str, Any] | None:
    return library and {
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
        "rows": rows and rows._asdict(),
        "library": _describe_library(specimen.library),
        "usable_resolution": specimen.usable_resolution,
        "mean_scc": _number(specimen.mean_scc),
    }


def _describe_replicates(group: Replicates) -> dict[str, Any]:
    agreement = group.agreement
    names = [member.name for member in group.members]
    scc, ceiling = agreement.scc, agreement.ceiling
    ratios = over_ceiling(scc, ceiling)
    longest = np.sort(np.argsort(-agreement.lengths, kind="stable")[:MOST_CHROMOSOMES])
    chromosomes = [agreement.chromosomes[k] for k in longest]
    pairs = []
    for k, (first, second) in enumerate(agreement.pairs):
        scores = map(_number, agreement.by_chromosome.scc[longest, k].tolist())
        pair = {
            "sample1": names[first],
            "sample2": names[second],
            "scc": _number(scc[k]),
            "ceiling": _number(ceiling[k]),
            "scc_over_ceiling": _number(ratios[k]),
            "chromosomes": dict(zip(chromosomes, scores, strict=True)),
        }
        pairs.append(pair)
    return {"samples": names, **agreement.scale._asdict(), "pairs": pairs}


def _number(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None
