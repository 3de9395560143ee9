"""Finding the chromosomes that have only stray reads, as chrY has in a female."""

import math

import numpy as np

from hicbalance._arrays import Mask, Vector, median
from hicbalance._balance.problem import Problem

# A chromosome with less than this share of the usual coverage is absent. A single X has a half,
# and the human chrY about a quarter. In the females among the public maps, chrY has 1% to 15%.
MAX_ABSENT_SHARE = 0.1
# With fewer contacts than this to expect, a chromosome or a window may lack them by chance.
MIN_EXPECTED_CONTACTS = 20
# A contig with no more bins than this has few cis contacts because it is short.
MAX_SHORT_CONTIG_BINS = 20
# A window with this share of the usual coverage is mappable and present, if only in one copy.
MIN_PRESENT_SHARE = 0.2


def absent_chromosomes(contacts: Vector, problem: Problem) -> Mask:
    """Tell for each chromosome whether it is absent, given the contacts of each bin."""
    genome = problem.genome
    bin_sizes = _effective_sizes(problem)
    observed = genome.by_chromosome(contacts)
    sizes = genome.by_chromosome(bin_sizes)
    has_contacts = observed > 0
    usual_rate = observed.sum() / (sizes[has_contacts].sum() or 1)
    expected = usual_rate * sizes

    absent: Mask = has_contacts & (observed < MAX_ABSENT_SHARE * expected)
    absent &= expected > MIN_EXPECTED_CONTACTS
    if problem.options.cis_only:
        absent &= np.diff(genome.offsets) > MAX_SHORT_CONTIG_BINS
    if absent.any():
        absent &= ~_hard_to_map(contacts, bin_sizes, problem)
    return absent


def _effective_sizes(problem: Problem) -> Vector:
    """Return what each bin's contacts should be proportional to: its width times its target."""
    sizes = problem.genome.widths()
    if problem.targets is not None:
        sizes = sizes * problem.targets
    included = problem.selection.included
    if included is not None:
        sizes = sizes * included
    return sizes


def _hard_to_map(contacts: Vector, bin_sizes: Vector, problem: Problem) -> Mask:
    """Find the chromosomes that have the usual coverage wherever they have any contacts.

    In a shallow map every bin has one contact or none, on any chromosome. So the bins are joined
    into windows that should each have `MIN_EXPECTED_CONTACTS`.
    """
    genome = problem.genome
    window_bins = math.ceil(MIN_EXPECTED_CONTACTS * np.count_nonzero(bin_sizes) / contacts.sum())
    chromosome_ids = genome.chromosome_ids()
    positions = np.arange(genome.bins) - genome.offsets[chromosome_ids]
    window_starts = np.flatnonzero(positions % window_bins == 0)

    observed = np.add.reduceat(contacts, window_starts)
    sizes = np.add.reduceat(bin_sizes, window_starts)
    occupied = (observed > 0) & (sizes > 0)
    rates = observed[occupied] / sizes[occupied]
    is_present = rates >= MIN_PRESENT_SHARE * median(rates.copy())

    window_chromosomes = chromosome_ids[window_starts[occupied]]
    occupied_windows = np.bincount(window_chromosomes, minlength=len(genome.names))
    present_windows = np.bincount(window_chromosomes, is_present, len(genome.names))
    return np.asarray(2 * present_windows >= occupied_windows)
