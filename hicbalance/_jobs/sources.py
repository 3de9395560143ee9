"""One matrix, from whatever a Python caller has: a path, a Cooler or an array."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hicbalance._errors import OptionError
from hicbalance._formats.address import Address
from hicbalance._formats.arrays import ArrayMatrix
from hicbalance._formats.cooler.matrix import is_cooler, locate
from hicbalance._formats.files import find_one
from hicbalance._formats.frames import to_genome
from hicbalance._jobs.runner import Sample


def is_array(source: object) -> bool:
    return not (isinstance(source, str | os.PathLike) or is_cooler(source))


def to_sample(
    source: Any, resolution: Sequence[int] | None, bins: Any = None, label: str = "the matrix"
) -> Sample:
    if resolution and len(resolution) > 1:
        raise OptionError("resolution must be one bin size")
    if bins is not None and not is_array(source):
        raise OptionError("bins is for an array: a file has its own")
    if isinstance(source, str | os.PathLike):
        return Sample(find_one(Address.parse(source), resolution))
    if resolution and bins is None:
        raise OptionError("resolution needs a path to choose from, or chromosome sizes as bins")
    if is_cooler(source):
        return Sample(*locate(source))
    genome = None if bins is None else to_genome(bins, resolution[0] if resolution else None)
    return Sample(Address(Path(label)), ArrayMatrix(source, genome))
