"""Options as they apply to one bin table."""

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

    depth: float  # The contacts of the median non-empty bin.
    one_contact: float | None  # The value of a pixel with one contact, if the map holds counts.
    enrichment: Enrichment


UNDECIDED = Decision(math.inf, 1.0, NOTHING_ENRICHED)


@dataclass(frozen=True, eq=False)
class Problem:
    """What to balance. The vectors have one entry a bin; `start` is a guess at the weights."""

    genome: Genome
    options: Options
    blacklist: Mask | None = None
    included: Mask | None = None
    targets: Vector | None = None
    start: Vector | None = None
    reference: Vector | None = None  # The visibility in another map, NaN where that is masked.
    excluded: Bytes | None = None  # Reasons that the group has settled, where they are not 0.
    sharers: int = 1  # The samples that share its mask, itself among them.
    decision: Decision = UNDECIDED
    memory: int | None = None  # The bound on the process, in bytes.

    def __post_init__(self) -> None:
        # Where each contig is one bin, any distance lies on the main diagonal.
        divided = np.diff(self.genome.offsets).max() > 1
        if self.options.ignore_dist and not self.genome.binsize and divided:
            raise InputError(
                f"{flag('ignore_dist')} needs bins of one size. Use {flag('ignore_diags')}."
            )

    @property
    def ignore_diags(self) -> int:
        distance = self.options.ignore_dist or 0
        within = -(-distance // (self.genome.binsize or distance or 1))
        return max(self.options.ignore_diags, within)

    @property
    def selection(self) -> Selection:
        parts = [
            bins for bins in (self.included, self.captured) if bins is not None and not bins.all()
        ]
        included = np.logical_and.reduce(parts) if parts else None
        return Selection(self.genome.offsets, self.ignore_diags, self.options.mode, included)

    @cached_property
    def captured(self) -> Mask | None:
        """The captured bins, if the map has been found to be a capture."""
        regions = self.decision.enrichment.captured
        return touched(regions, self.genome) if regions else None

    @property
    def seeks_capture(self) -> bool:
        """Whether the map may be taken for one. Regions or a profile of the user's settle that."""
        options = self.options
        told = options.include is not None or options.targets is not None or options.trans_only
        return options.adaptive and not told

    @property
    def whole_counts(self) -> bool:
        """Whether the pixels are whole numbers of contacts."""
        return self.decision.one_contact is not None

    @property
    def one_contact(self) -> float:
        return self.decision.one_contact or 1.0

    @property
    def block_offsets(self) -> Indices:
        """The bounds of the parts that are balanced on their own."""
        return self.genome.offsets if self.options.cis_only else self.genome.offsets[[0, -1]]

    def in_contacts(self, sums: Vector) -> Vector:
        return as_contacts(sums, self.one_contact)

    def unit_targets(self, kept: Mask) -> Vector | None:
        """Return the targets, scaled to mean 1 over the kept bins."""
        return None if self.targets is None else self.targets / self.targets[kept].mean()

    def row_totals(self, kept: Mask, blocks: Blocks) -> Vector:
        """Return what the kept rows of each block are to sum to, all together."""
        targets = self.unit_targets(kept)
        return blocks.sum(np.where(kept, 1.0 if targets is None else targets, 0.0))


def trans_factors(genome: Genome) -> Vector:
    """Return what cooler multiplies trans-only weights by: the share of bins elsewhere."""
    sizes = np.diff(genome.offsets)
    return np.repeat(1 - sizes / max(1, genome.bins), sizes)
