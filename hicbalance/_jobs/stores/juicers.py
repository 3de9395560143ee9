"""The vectors that Juicer's tools ask for by name."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance import pipeline
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._formats.juicer.names import FILLABLE, JUICERS
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample

# The relative error of a row sum. Juicer's KR stops here too, and version 9 keeps little more.
KR_RTOL = 1e-6
ANY_VARIANCE = 1e18  # cooler's further criterion, in counts squared, would undo that on deep maps.


def juicers_weights(runner: Runner, sample: Sample, names: Collection[str]) -> dict[str, Vector]:
    """Find those of KR, SCALE, VC and VC_SQRT that are named. KR and SCALE share one array."""
    options = make_request(preset="juicer", rtol=KR_RTOL, tol=ANY_VARIANCE).options
    with sample.open() as matrix:
        genome = matrix.genome()
        problem = Problem(genome, options)
        contacts = runner.load(matrix.pixels(cis_only=True), problem, None).contacts
    problem = replace(problem, whole_counts=False, memory=runner.resources.memory_bytes)
    with closing(contacts):
        coverage = product(contacts, np.ones(genome.bins))
        solves = any(name in FILLABLE for name in names)
        result = pipeline.balance(contacts, problem, runner.threads) if solves else None
    vanilla = 1 / np.where(coverage > 0, coverage, np.nan)
    weights = {"VC": vanilla, "VC_SQRT": np.sqrt(vanilla)}
    if result:
        converged = result._blocks.converged[genome.chromosome_ids()]
        weights |= dict.fromkeys(FILLABLE, np.where(converged, result.weights, np.nan))
        if result.status in ("unconverged", "impossible"):
            runner.progress.warn(
                f"{sample.address}: KR and SCALE lack a chromosome: {result.message}"
            )
    return {name: weights[name] for name in JUICERS if name in names}
