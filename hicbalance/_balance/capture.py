"""Telling a region capture from an ordinary map, by how far its coverage is enriched.

The two errors do not cost the same. Taking an amplicon for a capture masks nine tenths of a good
map, while balancing a weak capture as a whole only makes its weights somewhat worse. So a capture
must stand out much further than any copy number does.

Regions are passed around as spans: an array with a row for each, of its first bin and its end.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._balance.genome import Genome
from hicbalance._balance.stretches import Stretch, marked_bins, mostly, runs, span_lengths

# A capture has at least this many times the usual coverage. Two megabases with a tenth of a
# mammal's contacts have over 150 times. Amplicons of 50 copies reach only about 30 times, since
# their partners gain too.
MIN_CAPTURE_FOLD = 100
# At least this share of a capture's contacts have an end in the captured regions.
MIN_CAPTURE_SHARE = 0.1
# A bin is enriched if it has this many times the usual coverage.
MIN_ENRICHED_FOLD = 10
# Enriched bins matter if they hold this share of all coverage. On 32 ordinary maps they held at
# most 4%.
MIN_ENRICHED_SHARE = 0.05
# Scattered baits hold over this share of all coverage. On real maps they held 37% or more.
MIN_BAIT_SHARE = 0.2
# A design with more regions than this has scattered baits, which no weights suit.
MAX_REGIONS = 20
# A shorter region may be a single bait, which enriches up to 10 kb around it but whose contacts
# lead elsewhere.
MIN_REGION_BASES = 20_000
# The flanks of a region gain from their contacts with it, but stay this many times below it.
MIN_FLANK_DROP_FOLD = 8
# A contig that is enriched over more of its length than this is an organelle, a plasmid or the only
# chromosome that was kept. The human chr22 is mappable over two thirds.
MAX_CAPTURED_CONTIG_SHARE = 1 / 3
# A region is where most bins of a sliding window are enriched. These widths are tried. The
# narrowest leaves out spikes of a bin or two, and the wider ones bridge the gaps between baits.
WINDOW_BINS = 3 ** np.arange(2, 10)
# A narrower window is preferred if its regions hold this share of the coverage of the best one's.
MIN_WINDOW_SHARE = 0.95
# The usual coverage is the median over this many equal parts of the map. Single bins may be mostly
# empty, and the regions must not be able to fill half of the parts.
USUAL_COVERAGE_PARTS = 100
# A resolution with this many bins is fine enough to show whether the map may be a capture.
MIN_SCREEN_BINS = 2000
# At that resolution the bins of any capture are still this many times above the median, and hold
# at least half of its share of the coverage.
MIN_SCREEN_FOLD = 3


class Enrichment(NamedTuple):
    """The regions that stand out in a map, whatever its resolution."""

    captured: tuple[Stretch, ...] = ()
    enriched: tuple[Stretch, ...] = ()  # These are too weak for a capture, so nothing is masked.


NOTHING_ENRICHED = Enrichment()


def find_enrichment(sums: Vector, genome: Genome, among: Callable[[Mask], Vector]) -> Enrichment:
    """Find the captured or enriched regions, from the coverage of each bin.

    `among` takes a set of bins, and returns the coverage that they have among themselves.
    """
    if not sums.any():
        return NOTHING_ENRICHED
    total = sums.sum()
    usual = _usual_coverage(sums, genome)
    is_enriched = sums > MIN_ENRICHED_FOLD * usual
    if sums[is_enriched].sum() < MIN_ENRICHED_SHARE * total:
        return NOTHING_ENRICHED

    regions = _enriched_regions(sums, is_enriched, genome)
    inside = marked_bins(regions, genome.bins)
    coverage = sums[inside].sum()
    if coverage < MIN_ENRICHED_SHARE * total:
        return NOTHING_ENRICHED

    # If bins about as deep hold more outside the regions than inside, then the regions are only
    # the places where scattered baits lie close together.
    mean_inside = sums[inside].mean()
    deep_outside = runs(~inside & (sums > mean_inside / MIN_FLANK_DROP_FOLD), genome.offsets)
    deep_outside = _on_ordinary_contigs(deep_outside, genome)
    if _coverage_of(deep_outside, sums).sum() > coverage:
        return NOTHING_ENRICHED

    stretches = tuple(Stretch.of(genome, start, stop) for start, stop in regions.tolist())
    if mean_inside >= MIN_CAPTURE_FOLD * usual:
        # The coverage counts a contact twice if both of its ends are inside.
        contacts = coverage - among(inside).sum() / 2
        if contacts >= MIN_CAPTURE_SHARE * total / 2:
            return Enrichment(captured=stretches)
    return Enrichment(enriched=stretches)


def may_be_enriched(coarse_sums: Vector) -> bool:
    """Tell from a coarse resolution whether to read the finest and look for a capture."""
    usual = median(coarse_sums[coarse_sums > 0])
    high_coverage = coarse_sums[coarse_sums > MIN_SCREEN_FOLD * usual].sum()
    return bool(high_coverage > MIN_ENRICHED_SHARE / 2 * coarse_sums.sum())


def has_scattered_baits(sums: Vector, depth: float, genome: Genome) -> bool:
    """Tell whether enriched places, other than the `MAX_REGIONS` deepest, hold much coverage."""
    is_enriched = sums > MIN_ENRICHED_FOLD * depth
    needed = MIN_BAIT_SHARE * sums.sum()
    if sums[is_enriched].sum() <= needed:
        return False
    # A contig may be deeper than the rest as a whole, as an abundant species is in a mixture.
    is_enriched &= sums > MIN_ENRICHED_FOLD * genome.medians(sums)
    places = runs(is_enriched, genome.offsets)
    ascending = np.sort(_coverage_of(places, sums))
    return bool(ascending[:-MAX_REGIONS].sum() > needed)


def _usual_coverage(sums: Vector, genome: Genome) -> float:
    """Return the coverage of an ordinary bin, on the chromosomes that have any contacts."""
    has_contacts = genome.by_chromosome(sums) > 0
    covered = sums[genome.per_bin(has_contacts)]
    parts = np.array_split(covered, min(USUAL_COVERAGE_PARTS, len(covered)))
    means = np.array([part.mean() for part in parts])
    return median(means[means > 0])


def _enriched_regions(sums: Vector, is_enriched: Mask, genome: Genome) -> Indices:
    """Join the enriched bins into a few spans, without their flanks."""
    enriched = sums * is_enriched
    totals = genome.by_chromosome(enriched)
    # A contig's peak is the coverage of the bin in which its typical enriched contact lies.
    peaks = genome.by_chromosome(enriched**2) / np.where(totals > 0, totals, 1)
    is_core = is_enriched & (sums > genome.per_bin(peaks) / MIN_FLANK_DROP_FOLD)

    no_regions = np.zeros((0, 2), dtype=np.int64)
    candidates = [no_regions]
    for window in WINDOW_BINS[genome.bins > WINDOW_BINS]:
        spans = _on_ordinary_contigs(mostly(is_core, genome.offsets, window), genome)
        if genome.binsize:
            spans = spans[span_lengths(spans) * genome.binsize >= MIN_REGION_BASES]
        if len(spans) <= MAX_REGIONS:
            candidates.append(spans)

    coverages = np.array([_coverage_of(spans, sums).sum() for spans in candidates])
    is_good_enough = coverages >= MIN_WINDOW_SHARE * coverages.max()
    return candidates[int(np.argmax(is_good_enough))]


def _on_ordinary_contigs(spans: Indices, genome: Genome) -> Indices:
    """Leave out the spans on contigs that are enriched as a whole."""
    contigs = np.searchsorted(genome.offsets, spans[:, 0], "right") - 1
    enriched_bins = np.bincount(contigs, span_lengths(spans), len(genome.names))
    is_wholly_enriched = enriched_bins > MAX_CAPTURED_CONTIG_SHARE * np.diff(genome.offsets)
    return np.asarray(spans[~is_wholly_enriched[contigs]])


def _coverage_of(spans: Indices, sums: Vector) -> Vector:
    cumulative = np.r_[0, sums.cumsum()]
    return np.asarray(cumulative[spans[:, 1]] - cumulative[spans[:, 0]])
