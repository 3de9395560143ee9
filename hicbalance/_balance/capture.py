"""Telling a region capture from an ordinary map, by how far its coverage is enriched.

The two errors do not cost the same. Taking an amplicon for a capture masks nine tenths of a good
map, while balancing a weak capture as a whole only makes its weights somewhat worse. So a capture
must stand out much further than any copy number does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._balance.genome import Genome
from hicbalance._balance.stretches import Stretch, marked_bins, mostly, runs

# Two megabases with a tenth of a mammal's contacts have over 150 times the usual coverage.
# Amplicons of 50 copies reach about 30 times, since their partners gain too.
MIN_CAPTURE_FOLD = 100
MIN_CAPTURE_SHARE = 0.1  # Of the contacts, with an end in the captured regions.
# On 32 ordinary maps, the bins with over ten times the usual coverage held at most 4% of it.
MIN_ENRICHED_FOLD = 10
MIN_ENRICHED_SHARE = 0.05
# Such bins held 37% or more on maps with scattered baits.
MIN_BAIT_SHARE = 0.2
# A design with more regions than this has scattered baits, which no weights suit.
MAX_REGIONS = 20
# A single bait enriches up to 10 kb around it, and its contacts lead elsewhere.
MIN_REGION_BASES = 20_000
# The flanks of a region gain from their contacts with it, but stay this many times below it.
MIN_FLANK_DROP_FOLD = 8
# A contig that is enriched over more of its length than this is an organelle, a plasmid or the only
# chromosome that was kept. The human chr22 is mappable over two thirds.
MAX_CAPTURED_CONTIG_SHARE = 1 / 3
# A region has enriched bins in most of a window. The narrowest window leaves out pile-ups, which
# have a bin or two, and the wider ones bridge the gaps between baits.
WINDOW_BINS = 3 ** np.arange(2, 10)
# The narrowest window is taken whose regions have this share of the coverage of the best one's.
MIN_WINDOW_SHARE = 0.95
# The usual coverage is the median over so many parts of the map. Single bins may be mostly empty,
# and the regions must not be able to fill half of the parts.
USUAL_COVERAGE_PARTS = 100
# At a coarse resolution of so many bins, any capture still leaves its bins this many times above
# the median, with at least half of its share of the coverage.
MIN_SCREEN_BINS = 2000
MIN_SCREEN_FOLD = 3


class Enrichment(NamedTuple):
    """The stretches that stand out in a map, whatever its resolution."""

    captured: tuple[Stretch, ...] = ()
    enriched: tuple[Stretch, ...] = ()  # Too weakly for a capture, so the rest stays in the map.


NOTHING_ENRICHED = Enrichment()


def find_enrichment(sums: Vector, genome: Genome, among: Callable[[Mask], Vector]) -> Enrichment:
    """Judge each bin's coverage. `among` gives that which some bins have among themselves."""
    if not sums.any():
        return NOTHING_ENRICHED
    usual = _usual_coverage(sums, genome)
    high = sums > MIN_ENRICHED_FOLD * usual
    total = sums.sum()
    if sums[high].sum() < MIN_ENRICHED_SHARE * total:
        return NOTHING_ENRICHED
    regions = _regions(sums, high, genome)
    inside = marked_bins(regions, genome.bins)
    coverage = sums[inside].sum()
    if coverage < MIN_ENRICHED_SHARE * total:
        return NOTHING_ENRICHED
    rivals = runs(~inside & (sums > sums[inside].mean() / MIN_FLANK_DROP_FOLD), genome.offsets)
    if _coverage_of(_on_ordinary_contigs(rivals, genome), sums).sum() > coverage:
        return NOTHING_ENRICHED  # These are only the places where scattered baits lie close.
    stretches = tuple(Stretch.of(genome, lo, hi) for lo, hi in regions.tolist())
    if sums[inside].mean() >= MIN_CAPTURE_FOLD * usual:
        # The coverage counts a contact twice if both of its ends are inside.
        contacts = coverage - among(inside).sum() / 2
        if contacts >= MIN_CAPTURE_SHARE * total / 2:
            return Enrichment(captured=stretches)
    return Enrichment(enriched=stretches)


def may_be_enriched(coarse_sums: Vector) -> bool:
    """Tell from a coarse resolution whether the finest is worth reading."""
    usual = median(coarse_sums[coarse_sums > 0])
    high = coarse_sums > MIN_SCREEN_FOLD * usual
    return bool(coarse_sums[high].sum() > MIN_ENRICHED_SHARE / 2 * coarse_sums.sum())


def has_scattered_baits(sums: Vector, depth: float, genome: Genome) -> bool:
    """Tell whether more enriched places than a region capture has hold much of the coverage."""
    high = sums > MIN_ENRICHED_FOLD * depth
    enough = MIN_BAIT_SHARE * sums.sum()
    if sums[high].sum() <= enough:
        return False
    # A contig may be deeper than the rest as a whole, as an abundant species is in a mixture.
    high &= sums > MIN_ENRICHED_FOLD * genome.medians(sums)
    places = np.sort(_coverage_of(runs(high, genome.offsets), sums))
    return bool(places[:-MAX_REGIONS].sum() > enough)


def _usual_coverage(sums: Vector, genome: Genome) -> float:
    present = np.repeat(genome.by_chromosome(sums) > 0, np.diff(genome.offsets))
    covered = sums[present]
    parts = np.array_split(covered, min(USUAL_COVERAGE_PARTS, len(covered)))
    means = np.array([part.mean() for part in parts])
    return median(means[means > 0])


def _regions(sums: Vector, high: Mask, genome: Genome) -> Indices:
    """Join the enriched bins into a few runs, without their flanks."""
    enriched = sums * high
    totals = genome.by_chromosome(enriched)
    # This is the coverage of the bin that a typical enriched contact of the contig lies in.
    peaks = genome.by_chromosome(enriched**2) / np.where(totals > 0, totals, 1)
    marked = high & (sums > np.repeat(peaks, np.diff(genome.offsets)) / MIN_FLANK_DROP_FOLD)
    choices = [np.zeros((0, 2), dtype=np.int64)]
    for window in WINDOW_BINS[genome.bins > WINDOW_BINS]:
        found = _on_ordinary_contigs(mostly(marked, genome.offsets, window), genome)
        if genome.binsize:
            found = found[(found[:, 1] - found[:, 0]) * genome.binsize >= MIN_REGION_BASES]
        if len(found) <= MAX_REGIONS:
            choices.append(found)
    held = np.array([_coverage_of(found, sums).sum() for found in choices])
    return choices[int(np.argmax(held >= MIN_WINDOW_SHARE * held.max()))]


def _on_ordinary_contigs(spans: Indices, genome: Genome) -> Indices:
    """Leave out the runs of bins on contigs that are enriched as a whole."""
    owners = np.searchsorted(genome.offsets, spans[:, 0], "right") - 1
    covered = np.bincount(owners, spans[:, 1] - spans[:, 0], len(genome.names))
    whole = covered > MAX_CAPTURED_CONTIG_SHARE * np.diff(genome.offsets)
    return np.asarray(spans[~whole[owners]])


def _coverage_of(spans: Indices, sums: Vector) -> Vector:
    totals = np.r_[0, sums.cumsum()]
    return np.asarray(totals[spans[:, 1]] - totals[spans[:, 0]])
