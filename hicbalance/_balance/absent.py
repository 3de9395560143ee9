"""Chromosomes that have only stray reads, as chrY has in a female."""

import math

import numpy as np

from hicbalance._arrays import Mask, Vector, median
from hicbalance._balance.problem import Problem

# A single X has a half of the usual coverage, and the human chrY about a quarter. In the females
# among the public maps, chrY has from 1% to 15%.
MAX_ABSENT_SHARE = 0.1
# With fewer contacts than this to expect, a chromosome or a window may lack them by chance.
MIN_EXPECTED_CONTACTS = 20
# A contig with no more bins than this has few cis contacts by nature.
MAX_SHORT_CONTIG_BINS = 20
# A window is mappable and present with this share of the usual coverage, even in a single copy.
MIN_PRESENT_SHARE = 0.2


def absent_chromosomes(contacts: Vector, problem: Problem) -> Mask:
    """Return one flag a chromosome, from each bin's contacts."""
    genome = problem.genome
    shares = genome.widths()
    if problem.targets is not None:
        shares = shares * problem.targets
    included = problem.selection.included
    if included is not None:
        shares = shares * included
    seen = genome.by_chromosome(contacts)
    sizes = genome.by_chromosome(shares)
    usual = seen.sum() / (sizes[seen > 0].sum() or 1)
    expected = usual * sizes
    absent: Mask = (seen > 0) & (seen < MAX_ABSENT_SHARE * expected)
    absent &= expected > MIN_EXPECTED_CONTACTS
    if problem.options.cis_only:
        absent &= np.diff(genome.offsets) > MAX_SHORT_CONTIG_BINS
    if absent.any():
        absent &= ~_hard_to_map(contacts, shares, problem)
    return absent


def _hard_to_map(contacts: Vector, shares: Vector, problem: Problem) -> Mask:
    """Find the chromosomes whose contacts come at the usual rate, in the places that have any.

    Shallow bins have one contact or none on any chromosome, so they are joined into windows.
    """
    genome = problem.genome
    width = math.ceil(MIN_EXPECTED_CONTACTS * np.count_nonzero(shares) / contacts.sum())
    owners = genome.chromosome_ids()
    places = np.arange(genome.bins) - genome.offsets[owners]
    starts = np.flatnonzero(places % width == 0)
    seen = np.add.reduceat(contacts, starts)
    sizes = np.add.reduceat(shares, starts)
    used = (seen > 0) & (sizes > 0)
    rates = seen[used] / sizes[used]
    present = rates >= MIN_PRESENT_SHARE * median(rates.copy())
    owners = owners[starts[used]]
    windows = np.bincount(owners, minlength=len(genome.names))
    return np.asarray(2 * np.bincount(owners, present, len(genome.names)) >= windows)
