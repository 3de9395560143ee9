"""Options as they apply to one bin table."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.options import Options, is_number
from hicbalance._contacts.layout import Selection
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._errors import InputError, flag

COMPANY = ("shared_mask", "pooled", "prior_digest")  # The settings that bring in other maps.
OPTIONAL = (*COMPANY, "mad_high")  # Those that are stored only where they are set.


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
    whole_counts: bool = True  # Known once the pixels are read.
    memory: int | None = None  # The bound on the process, in bytes.

    def __post_init__(self) -> None:
        if self.options.ignore_dist and not self.genome.binsize:
            raise InputError(
                f"{flag('ignore_dist')} needs bins of one size. Use {flag('ignore_diags')}."
            )

    @property
    def ignore_diags(self) -> int:
        within = -(-(self.options.ignore_dist or 0) // (self.genome.binsize or 1))
        return max(self.options.ignore_diags, within)

    @property
    def selection(self) -> Selection:
        return Selection(self.genome.offsets, self.ignore_diags, self.options.mode, self.included)

    @property
    def block_offsets(self) -> Indices:
        """The bounds of the parts that are balanced on their own."""
        return self.genome.offsets if self.options.cis_only else self.genome.offsets[[0, -1]]

    def unit_targets(self, kept: Mask) -> Vector | None:
        """Return the targets, scaled to mean 1 over the kept bins."""
        return None if self.targets is None else self.targets / self.targets[kept].mean()

    def row_totals(self, kept: Mask, blocks: Blocks) -> Vector:
        """Return what the kept rows of each block are to sum to, all together."""
        targets = self.unit_targets(kept)
        return blocks.sum(np.where(kept, 1.0 if targets is None else targets, 0.0))

    def settings(self) -> dict[str, Any]:
        """Return all that decides the weights, as attributes for the stored column."""
        numbers = (item.name for item in fields(Options) if is_number(item))
        settings = {name: getattr(self.options, name) for name in numbers if name != "ignore_dist"}
        for name in ("min_count", "mad_max"):  # cooler stores these as integers.
            if settings[name].is_integer():
                settings[name] = int(settings[name])
        if (strength := settings.pop("shrink_strength")) is not None:
            settings["shrink_strength"] = strength
        if self.options.method == "shrink":
            settings["shrink_strength_fitted"] = strength is None
        settings["prior_digest"] = (
            "pooled" if self.options.prior_is_pool else _digest(self.reference)
        )
        settings = {k: value for k, value in settings.items() if value or k not in OPTIONAL}
        return settings | {
            "method": self.options.method,
            "rescaled": self.options.scale == "unit",
            "ignore_diags": self.ignore_diags,
            "blacklist_digest": _digest(self.blacklist),
            "include_digest": _digest(self.included),
            "targets_digest": _digest(self.targets),
        }


def trans_factors(genome: Genome) -> Vector:
    """Return what cooler multiplies trans-only weights by: the share of bins elsewhere."""
    sizes = np.diff(genome.offsets)
    return np.repeat(1 - sizes / max(1, genome.bins), sizes)


def _digest(values: NDArray[Any] | None) -> str:
    if values is None:
        return ""
    portable = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("<"))
    return hashlib.sha256(portable.data).hexdigest()
