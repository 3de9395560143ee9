"""Choosing the method and the filters that the user has left open, from a matrix's coverage.

Runs, reruns, `check` and the plots all call `decide`, and a weight column stores its answer.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from hicbalance._arrays import Mask, Vector, median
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

# These are cooler's defaults for --min-nnz and --mad-max.
MIN_PARTNERS = 10
MAX_MADS = 5
# Coarse bins on short chromosomes, or in a small capture, have few possible partners. There a bin
# needs only this share of them.
MIN_POSSIBLE_PARTNER_SHARE = 1 / 3
# The possible partners are taken to be this quantile of the actual ones, since some bins are poor.
POSSIBLE_PARTNER_QUANTILE = 0.9
# A map with fewer bins than this is too coarse to be of use if they lack partners, unless it is a
# capture. So it keeps cooler's filter.
MIN_USEFUL_BINS = 100


class Tallies(Protocol):
    """A matrix that can measure its coverage, whether it is in memory or in a file."""

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Return the coverage that the kept bins have among themselves.

        With `aside`, count the cis contacts that trans-only mode sets aside, as the filters do.
        """


def decide(
    matrix: Tallies, problem: Problem, one_contact: float | None, enrichment: Enrichment | None
) -> tuple[Problem, Coverage]:
    """Return the problem with every option settled, and the coverage that the filters will judge.

    `one_contact` is the value of a pixel with one contact, or None if the pixels are not counts.
    `enrichment` is what the map's finest resolution has shown. Without it, this matrix is judged.
    """
    options = problem.options
    every_bin = np.ones(problem.genome.bins, dtype=bool)
    coverage = matrix.tally(every_bin, aside=True)
    if not problem.seeks_capture:
        enrichment = NOTHING_ENRICHED
    elif enrichment is None:
        enrichment = enrichment_of(matrix, problem, coverage)
    if enrichment.captured:
        coverage = matrix.tally(touched(enrichment.captured, problem.genome))

    # In trans-only mode the filters see the cis contacts too, which are not balanced.
    sums = matrix.tally(every_bin).sums if options.trans_only else coverage.sums
    contacts = as_contacts(sums[sums > 0], one_contact or 1.0)
    depth = median(contacts) if len(contacts) else 0.0
    decision = Decision(depth, one_contact, enrichment)

    method = _choose_method(problem, decision, sums)
    min_nnz = _choose_min_nnz(problem, decision, method, coverage)
    mad_max = MAX_MADS if options.mad_max is None else options.mad_max
    settled = replace(options, method=method, min_nnz=min_nnz, mad_max=mad_max)
    return replace(problem, options=settled, decision=decision), coverage


def enrichment_of(matrix: Tallies, problem: Problem, coverage: Coverage) -> Enrichment:
    """Look for a capture in a map's finest resolution. Blacklisted bins play no part."""
    sums = coverage.sums
    if problem.blacklist is not None:
        sums = matrix.tally(~problem.blacklist).sums

    def coverage_among(bins: Mask) -> Vector:
        return matrix.tally(bins & (sums > 0)).sums

    return find_enrichment(sums, problem.genome, coverage_among)


def _is_shallow(decision: Decision) -> bool:
    """Only a map of counts can be called shallow: other values do not tell their depth."""
    return decision.one_contact is not None and decision.depth < MIN_EXACT_CONTACTS


def _choose_method(problem: Problem, decision: Decision, sums: Vector) -> str:
    options = problem.options
    if options.method != "auto":
        return options.method
    if options.trans_only and sums.any() and why_trans_is_impossible(sums > 0, problem):
        # No method can balance a chromosome that outweighs the rest, and the exact one says so.
        return "exact"
    return "shrink" if _is_shallow(decision) else "exact"


def _choose_min_nnz(problem: Problem, decision: Decision, method: str, coverage: Coverage) -> int:
    options = problem.options
    if options.min_nnz is not None:
        return options.min_nnz
    if method == "shrink":
        return 0  # On a shallow map this filter would keep only the bins that were lucky.
    if not options.adaptive or decision.one_contact is None or _is_shallow(decision):
        return MIN_PARTNERS

    # The map is deep, so if many bins lack partners, it is because there are few to be had.
    partners = coverage.partners[coverage.sums > 0]
    if len(partners) < MIN_USEFUL_BINS and not decision.enrichment.captured:
        return MIN_PARTNERS
    if np.mean(partners < MIN_PARTNERS) <= MAX_FILTERED_SHARE:
        return MIN_PARTNERS
    possible = int(np.quantile(partners, POSSIBLE_PARTNER_QUANTILE))
    return min(MIN_PARTNERS, int(possible * MIN_POSSIBLE_PARTNER_SHARE))
