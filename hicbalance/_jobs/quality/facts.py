"""What a map's metadata says of how it was made: the rows of its lists, and any downsampling."""

import json
from collections import Counter
from typing import Any, NamedTuple

from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.files import is_hic
from hicbalance._formats.juicer.header import read_attribute


class RowCounts(NamedTuple):
    """The rows of a sample's contact lists, summed over its lanes."""

    read: int
    kept: int
    dropped: dict[str, int]  # By their cause.

    @property
    def duplicate_share(self) -> float:
        return self.dropped.get("duplicate", 0) / self.read


class Depths(NamedTuple):
    """The cis contacts beyond the ignored diagonals, before and after `match`."""

    before: int
    after: int


def read_facts(address: Address) -> tuple[RowCounts | None, Depths | None]:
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
    try:
        read = sum(int(lane["rows"]) for lane in metadata["inputs"])
        kept = sum(int(lane["kept"]) for lane in metadata["inputs"])
        dropped = Counter[str]()
        for lane in metadata["inputs"]:
            dropped.update({cause: int(count) for cause, count in lane["dropped"].items()})
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError):
        return None
    return RowCounts(read, kept, dict(dropped)) if read > 0 else None


def _depths(metadata: Any) -> Depths | None:
    try:
        (own,) = metadata["depths"]
        depths = Depths(int(own["depth_before"]), int(own["depth_after"]))
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return depths if depths.before > 0 else None
