"""What the default makes of a matrix: one frozen record, from one function of its coverage.

Runs, reruns, `check` and the plots all ask `decide`, and a column stores its answer.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from hicbalance._arrays import Mask, median
from hicbalance._balance.advice import (
    MAX_FILTERED_SHARE,
    MIN_EXACT_CONTACTS,
    why_trans_is_impossible,
)
from hicbalance._balance.capture import NOTHING_ENRICHED, Enrichment, find_enrichment
from hicbalance._balance.problem import Decision, Problem
from hicbalance._balance.stretches import touched
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.counts import as_contacts

# cooler's filters.
MIN_PARTNERS = 10
MAX_MADS = 5
# Coarse bins on short chromosomes, or in a small capture, have few others within their reach. A
# bin then needs only this share of the partners that it could have.
MIN_REACH_SHARE = 1 / 3
# What it could have is this quantile of the partners, since some bins are poor.
REACH_QUANTILE = 0.9
# Unless it is a capture, a map with fewer bins is too coarse to be of use, if they lack partners.
MIN_USEFUL_BINS = 100


class Tallies(Protocol):
    """A matrix that tells its coverage, whether it is in memory or streams past."""

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Measure the matrix of the kept bins; with `aside`, as the filters see it."""


def decide(
    matrix: Tallies, problem: Problem, one_contact: float | None, enrichment: Enrichment | None
) -> tuple[Problem, Coverage]:
    """Return the problem with its decision, and the coverage that the filters are to judge.

    The `enrichment` is that of the whole map. Without it, this is the map's finest resolution.
    """
    everything = np.ones(problem.genome.bins, dtype=bool)
    coverage = matrix.tally(everything, aside=True)
    if not problem.seeks_capture:
        enrichment = NOTHING_ENRICHED
    elif enrichment is None:
        enrichment = enrichment_of(matrix, problem, coverage)
    captured = None
    if enrichment.captured:
        captured = touched(enrichment.captured, problem.genome)
        coverage = matrix.tally(captured)

    options = problem.options
    # In trans-only mode the filters see the cis contacts too, which are not balanced.
    sums = matrix.tally(everything).sums if options.trans_only else coverage.sums
    contacts = as_contacts(sums[sums > 0], one_contact or 1.0)
    depth = median(contacts) if len(contacts) else 0.0
    is_shallow = one_contact is not None and depth < MIN_EXACT_CONTACTS

    method = options.method
    if method == "auto":
        # No method mends a chromosome that outweighs the rest, and the exact one says so.
        hopeless = options.trans_only and sums.any() and why_trans_is_impossible(sums > 0, problem)
        method = "shrink" if is_shallow and not hopeless else "exact"
    min_nnz = options.min_nnz
    if min_nnz is None:
        min_nnz = MIN_PARTNERS
        if method == "shrink":
            min_nnz = 0  # On a shallow map this filter would keep only the bins that were lucky.
        elif options.adaptive and one_contact is not None and not is_shallow:
            min_nnz = _partners_of_a_deep_map(coverage, is_capture=captured is not None)
    mad_max = MAX_MADS if options.mad_max is None else options.mad_max

    settled = replace(options, method=method, min_nnz=min_nnz, mad_max=mad_max)
    decision = Decision(depth, one_contact, enrichment)
    return replace(problem, options=settled, decision=decision), coverage


def enrichment_of(matrix: Tallies, problem: Problem, coverage: Coverage) -> Enrichment:
    """Judge a map by its finest resolution. Blacklisted bins, such as a pile-up, play no part."""
    sums = coverage.sums
    if problem.blacklist is not None:
        sums = matrix.tally(~problem.blacklist).sums
    return find_enrichment(sums, problem.genome, lambda bins: matrix.tally(bins & (sums > 0)).sums)


def _partners_of_a_deep_map(coverage: Coverage, *, is_capture: bool) -> int:
    partners = coverage.partners[coverage.sums > 0]
    if len(partners) < MIN_USEFUL_BINS and not is_capture:
        return MIN_PARTNERS
    if np.mean(partners < MIN_PARTNERS) <= MAX_FILTERED_SHARE:
        return MIN_PARTNERS
    possible = int(np.quantile(partners, REACH_QUANTILE))
    return min(MIN_PARTNERS, int(possible * MIN_REACH_SHARE))
