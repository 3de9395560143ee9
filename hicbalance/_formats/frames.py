"""The data frames of bioframe, cooler and cooltools: regions, tracks and bin tables."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError, flag

if TYPE_CHECKING:
    from hicbalance._formats.text.bed import Intervals

_PLACE = ["chrom", "start", "end"]


def is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever holds a frame has imported the package.
    return pandas is not None and isinstance(value, pandas.DataFrame)


def to_intervals(frame: Any, option: str, column: str | int | None = None) -> "Intervals":
    """Read regions or, for `targets`, a track. As in cooltools, NaN there means no value."""
    from hicbalance._formats.text.bed import Intervals

    names, contigs, starts, ends = _places(frame, option)
    values = _profile(frame, column) if option == "targets" else np.ones(len(frame))
    if (bad := (values < 0) | np.isinf(values)).any():
        raise InputError(f"targets must be finite and not negative, unlike row {bad.argmax()}")
    on = ~np.isnan(values)
    return Intervals(Path(option), names, contigs[on], starts[on], ends[on], values[on])


def to_genome(bins: Any, resolution: int | None) -> Genome:
    """Read a bin table, or cut chromosome sizes into bins of the resolution."""
    if is_frame(bins):
        if resolution is not None:
            raise InputError("a bin table has its own resolution. Leave that argument out.")
        return _from_table(bins)
    lengths = dict(bins) if isinstance(bins, Mapping) or hasattr(bins, "to_dict") else {}
    if not lengths or not all(isinstance(n, int | np.integer) and n > 0 for n in lengths.values()):
        raise InputError("bins must be a table of chrom, start and end, or each chromosome's size")
    if resolution is None or resolution < 1:
        raise InputError("chromosome sizes need a resolution, the size of a bin in bp")
    return Genome.even({str(name): int(size) for name, size in lengths.items()}, resolution)


def _from_table(frame: Any) -> Genome:
    names, contigs, starts, ends = _places(frame, "bins")
    steps = np.diff(contigs, prepend=-1)
    if not len(frame) or (steps < 0).any() or ((steps == 0) & (starts < np.roll(ends, 1))).any():
        raise InputError(
            "bins must list each chromosome's bins together, in order, with no overlap"
        )
    offsets = np.append(np.flatnonzero(steps), len(frame))
    size = int((ends - starts).max())
    even = np.array_equal(starts, (np.arange(len(frame)) - offsets[contigs]) * size)
    return Genome(names, offsets, starts, ends, size if even and len(frame) > len(names) else None)


def _places(frame: Any, option: str) -> tuple[tuple[str, ...], Indices, Indices, Indices]:
    if not set(_PLACE) <= set(frame.columns):
        raise InputError(
            f"{option} needs the columns chrom, start and end; it has {_listed(frame)}"
        )
    try:
        bounds = frame[_PLACE[1:]].to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"the start and end of {option} must be numbers") from None
    with np.errstate(invalid="ignore"):
        sound = (bounds % 1 == 0).all(axis=1) & (bounds[:, 0] >= 0) & (np.diff(bounds)[:, 0] >= 0)
    if not (sound := sound & frame["chrom"].notna().to_numpy()).all():
        row = ", ".join(map(str, frame[_PLACE].iloc[sound.argmin()]))
        raise InputError(f"row {sound.argmin()} of {option} ({row}) is not an interval")
    contigs, names = frame["chrom"].astype(str).factorize()
    starts, ends = bounds.clip(max=2.0**62).astype(np.int64).T.copy()
    return tuple(names), contigs.astype(np.int64), starts, ends


def _profile(frame: Any, column: str | int | None) -> Any:
    numbers = frame.drop(columns=_PLACE).select_dtypes(["number", "bool"])
    if isinstance(column, int) and 0 < column <= len(frame.columns):
        column = frame.columns[column - 1]
    elif column is None and ("value" in numbers or len(numbers.columns) == 1):
        column = "value" if "value" in numbers else numbers.columns[0]
    if column not in numbers:
        raise InputError(
            f"targets has the columns {_listed(frame)}. Name one of numbers with "
            f"{flag('targets_column')}."
        )
    return numbers[column].to_numpy(np.float64, na_value=np.nan)


def _listed(frame: Any) -> str:
    return ", ".join(map(str, frame.columns)) or "none"
