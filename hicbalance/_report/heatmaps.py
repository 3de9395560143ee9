"""Show the SCC of a group's samples as clustered heatmaps, which the page draws as tables."""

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

# With more samples there is no room for digits, and a value shows only under the pointer.
MAX_SAMPLES_WITH_DIGITS = 16
# Colours span at least this much, or differences that mean nothing would look large.
MIN_COLOUR_SPAN = 0.1
# On a square that is darker than this, from 0 to 1, the digits are white.
MAX_DARKNESS_FOR_BLACK_DIGITS = 0.6


class Square(NamedTuple):
    text: str
    colour: str
    is_dark: bool


class Heatmap(NamedTuple):
    """`palest` and `darkest` are the values at the ends of the colour scale."""

    title: str
    palest: float
    darkest: float
    rows: list[list[Square | None]]


class ReplicateHeatmaps(NamedTuple):
    """The heatmaps of a group, which have a row and a column for each of `members`."""

    group_size: int
    members: list[Specimen]
    scale: Scale
    heatmaps: list[Heatmap]
    has_ceilings: bool
    has_digits: bool


def replicate_heatmaps(replicates: Replicates) -> ReplicateHeatmaps:
    members = replicates.members
    agreement = replicates.agreement
    has_ceilings = bool(np.isfinite(agreement.ceiling).any())
    has_digits = len(members) <= MAX_SAMPLES_WITH_DIGITS
    order = _clustered_order(agreement.likeness, len(members))

    def heatmap(title: str, values: Vector, scaled_by: Vector) -> Heatmap:
        return _heatmap(title, agreement.square(values)[np.ix_(order, order)], scaled_by)

    if has_ceilings and has_digits:
        # The two share a colour scale, so that they can be compared by eye.
        both = np.concatenate([agreement.scc, agreement.ceiling])
        heatmaps = [
            heatmap("SCC", agreement.scc, both),
            heatmap("Ceiling at these depths", agreement.ceiling, both),
        ]
    else:
        heatmaps = [heatmap("SCC", agreement.scc, agreement.scc)]
    if has_ceilings:
        ratios = over_ceiling(agreement.scc, agreement.ceiling)
        heatmaps.append(heatmap("SCC over its ceiling", ratios, ratios))

    return ReplicateHeatmaps(
        group_size=replicates.size,
        members=[members[index] for index in order],
        scale=agreement.scale,
        heatmaps=heatmaps,
        has_ceilings=has_ceilings,
        has_digits=has_digits,
    )


def _clustered_order(likeness: Vector, samples: int) -> list[int]:
    """Cluster by average linkage. A pair without a score is as far apart as unrelated maps."""
    if samples == 2:
        return [0, 1]
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = (1 - np.nan_to_num(likeness)).clip(min=0)
    return list(leaves_list(linkage(distances, "average")))


def _heatmap(title: str, matrix: Vector, scaled_by: Vector) -> Heatmap:
    """Colour a matrix on a scale that spans the values `scaled_by`, but ends at 1."""
    known = scaled_by[np.isfinite(scaled_by)]
    darkest = min(1.0, float(known.max())) if len(known) else 1.0
    palest = float(known.min(initial=darkest - MIN_COLOUR_SPAN))
    rows = []
    for values in matrix:
        rows.append([_square(value, palest, darkest) for value in values])
    return Heatmap(title, palest, darkest, rows)


def _square(value: float, palest: float, darkest: float) -> Square | None:
    if math.isnan(value):
        return None
    darkness = min(1, (value - palest) / (darkest - palest))
    colour = to_hex(colormaps["Blues"](0.05 + 0.85 * darkness))
    return Square(f"{value:.3f}", colour, darkness > MAX_DARKNESS_FOR_BLACK_DIGITS)
