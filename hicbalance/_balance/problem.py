"""A balancing problem: the options as they apply to one bin table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.capture import NOTHING_ENRICHED, Enrichment
from hicbalance._balance.genome import Genome
from hicbalance._balance.options import Options
from hicbalance._balance.stretches import touched
from hicbalance._contacts.counts import as_contacts
from hicbalance._contacts.layout import Selection
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._errors import InputError, flag


@dataclass(frozen=True)
class Decision:
    """What `decide` found in a matrix. The method and filters that follow are in the options."""

    depth: float  # The number of contacts in the median non-empty bin.
    one_contact: float | None  # The value of a pixel with one contact, if the map holds counts.
    enrichment: Enrichment


UNDECIDED = Decision(math.inf, 1.0, NOTHING_ENRICHED)


@dataclass(frozen=True, eq=False)
class Problem:
    """A bin table, and how to balance a matrix over it. Each array has one entry per bin."""

    genome: Genome
    options: Options
    blacklist: Mask | None = None
    included: Mask | None = None
    targets: Vector | None = None
    start: Vector | None = None  # A first guess at the weights.
    reference: Vector | None = None  # Each bin's visibility in the prior, NaN where it is masked.
    excluded: Bytes | None = None  # The reasons for which the group masks bins, and 0 elsewhere.
    sharers: int = 1  # The number of samples that share the mask, including this one.
    decision: Decision = UNDECIDED
    memory: int | None = None  # The most memory that the process may use, in bytes.

    def __post_init__(self) -> None:
        # Where each contig is one bin, any distance lies on the main diagonal.
        has_long_contigs = np.diff(self.genome.offsets).max() > 1
        if self.options.ignore_dist and not self.genome.binsize and has_long_contigs:
            raise InputError(
                f"{flag('ignore_dist')} needs bins of one size. Use {flag('ignore_diags')}."
            )

    @property
    def ignore_diags(self) -> int:
        """The number of diagonals that --ignore-diags and --ignore-dist leave out together."""
        distance = self.options.ignore_dist
        if not distance:
            return self.options.ignore_diags
        binsize = self.genome.binsize or distance
        within_distance = -(-distance // binsize)  # This rounds up.
        return max(self.options.ignore_diags, within_distance)

    @property
    def selection(self) -> Selection:
        """The pixels that count."""
        restrictions = []
        for bins in (self.included, self.captured):
            if bins is not None and not bins.all():
                restrictions.append(bins)
        included = np.logical_and.reduce(restrictions) if restrictions else None
        return Selection(self.genome.offsets, self.ignore_diags, self.options.mode, included)

    @cached_property
    def captured(self) -> Mask | None:
        """The captured bins, if the map has been found to be a capture."""
        regions = self.decision.enrichment.captured
        return touched(regions, self.genome) if regions else None

    @property
    def seeks_capture(self) -> bool:
        """Whether to look for a capture. A user who gives regions or targets has settled that."""
        options = self.options
        if options.include is not None or options.targets is not None:
            return False
        return options.adaptive and not options.trans_only

    @property
    def whole_counts(self) -> bool:
        """Whether the pixels are whole numbers of contacts."""
        return self.decision.one_contact is not None

    @property
    def one_contact(self) -> float:
        """The value of a pixel with one contact, or 1 if the pixels are not counts."""
        return self.decision.one_contact or 1.0

    @property
    def block_offsets(self) -> Indices:
        """The bounds of the parts that are balanced on their own."""
        if self.options.cis_only:
            return self.genome.offsets
        return self.genome.offsets[[0, -1]]

    def in_contacts(self, sums: Vector) -> Vector:
        """Convert sums of pixels to numbers of contacts."""
        return as_contacts(sums, self.one_contact)

    def unit_targets(self, kept: Mask) -> Vector | None:
        """Return the targets, scaled to mean 1 over the kept bins."""
        if self.targets is None:
            return None
        return np.asarray(self.targets / self.targets[kept].mean())

    def row_totals(self, kept: Mask, blocks: Blocks) -> Vector:
        """Return the total that the kept rows of each block have once they are balanced."""
        targets = self.unit_targets(kept)
        row_sums = 1.0 if targets is None else targets
        return blocks.sum(np.where(kept, row_sums, 0.0))


def trans_factors(genome: Genome) -> Vector:
    """Return what cooler multiplies trans-only weights by: the share of bins on other contigs."""
    own_shares = np.diff(genome.offsets) / max(1, genome.bins)
    return genome.per_bin(1 - own_shares)
