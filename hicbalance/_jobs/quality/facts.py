"""Reading from a map's metadata how it was made: its pairs files' rows, and any downsampling."""

import json
from collections import Counter
from typing import Any, NamedTuple

from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.files import is_hic
from hicbalance._formats.juicer.header import read_attribute


class RowCounts(NamedTuple):
    """The rows of a sample's pairs files, summed over its lanes."""

    read: int
    kept: int
    # The number of rows dropped for each cause.
    dropped: dict[str, int]

    @property
    def duplicate_share(self) -> float:
        return self.dropped.get("duplicate", 0) / self.read


class Depths(NamedTuple):
    """The cis contacts beyond the ignored diagonals, before and after `match`."""

    before: int
    after: int


def read_facts(address: Address) -> tuple[RowCounts | None, Depths | None]:
    """Return what a map records of each kind. It is None if it is absent or malformed."""
    if is_hic(address.path):
        text = read_attribute(address.path, "metadata")
    else:
        with open_cooler(address) as matrix:
            text = matrix.group.attrs.get("metadata")
    # Any tool may have written anything here.
    try:
        metadata = json.loads(text or "{}")
    except (TypeError, ValueError):
        return None, None
    return _rows(metadata), _depths(metadata)


def _rows(metadata: Any) -> RowCounts | None:
    read = 0
    kept = 0
    dropped: Counter[str] = Counter()
    try:
        for lane in metadata["inputs"]:
            read += int(lane["rows"])
            kept += int(lane["kept"])
            for cause, count in lane["dropped"].items():
                dropped[cause] += int(count)
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError):
        return None
    return RowCounts(read, kept, dict(dropped)) if read > 0 else None


def _depths(metadata: Any) -> Depths | None:
    try:
        (entry,) = metadata["depths"]
        depths = Depths(int(entry["depth_before"]), int(entry["depth_after"]))
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return depths if depths.before > 0 else None
