"""The SCC of a group as clustered matrices of coloured cells."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from hicbalance._arrays import Vector
from hicbalance._balance.scc import Scale
from hicbalance._jobs.quality.experiment import Replicates
from hicbalance._jobs.quality.replicates import over_ceiling
from hicbalance._jobs.quality.specimens import Specimen

MOST_WITH_DIGITS = 16  # In a larger matrix, a value shows only under the pointer.
# Colours span at least this much, or differences that mean nothing would look large.
MIN_COLOUR_SPAN = 0.1


class Square(NamedTuple):
    text: str
    colour: str
    is_dark: bool


class Heatmap(NamedTuple):
    title: str
    palest: float
    darkest: float
    rows: list[list[Square | None]]


class Clustered(NamedTuple):
    """The heatmaps have a row and a column for each of `members`."""

    size: int
    members: list[Specimen]
    scale: Scale
    heatmaps: list[Heatmap]
    has_ceilings: bool

    @property
    def has_digits(self) -> bool:
        return len(self.members) <= MOST_WITH_DIGITS


def cluster(replicates: Replicates) -> Clustered:
    size, members, agreement = replicates
    scc, ceiling = agreement.scc, agreement.ceiling
    has_ceilings = bool(np.isfinite(ceiling).any())
    order = _leaf_order(agreement.likeness, len(members))

    def heatmap(title: str, values: Vector, scaled_by: Vector) -> Heatmap:
        known = scaled_by[np.isfinite(scaled_by)]
        darkest = min(1.0, float(known.max())) if len(known) else 1.0
        palest = float(known.min(initial=darkest - MIN_COLOUR_SPAN))
        ordered = agreement.square(values)[np.ix_(order, order)]
        rows = [[_square(value, palest, darkest) for value in row] for row in ordered]
        return Heatmap(title, palest, darkest, rows)

    shows_ceilings = has_ceilings and len(members) <= MOST_WITH_DIGITS
    both = np.concatenate([scc, ceiling]) if shows_ceilings else scc
    heatmaps = [heatmap("SCC", scc, both)]
    if shows_ceilings:
        heatmaps.append(heatmap("Ceiling at these depths", ceiling, both))
    if has_ceilings:
        ratios = over_ceiling(scc, ceiling)
        heatmaps.append(heatmap("SCC over its ceiling", ratios, ratios))
    return Clustered(size, [members[k] for k in order], agreement.scale, heatmaps, has_ceilings)


def _leaf_order(likeness: Vector, samples: int) -> list[int]:
    """Cluster by average linkage. A pair without a score is as far apart as unrelated maps."""
    if samples == 2:
        return [0, 1]
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = (1 - np.nan_to_num(likeness)).clip(min=0)
    return list(leaves_list(linkage(distances, "average")))


def _square(value: float, palest: float, darkest: float) -> Square | None:
    if math.isnan(value):
        return None
    darkness = min(1, (value - palest) / (darkest - palest))
    colour = to_hex(colormaps["Blues"](0.05 + 0.85 * darkness))
    return Square(f"{value:.3f}", colour, darkness > 0.6)
