"""The balancing options, declared once for the API, the command line and the stored column."""

import math
import os
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hicbalance._contacts.layout import Mode
from hicbalance._errors import OptionError, flag

PerBin = str | os.PathLike[str] | ArrayLike  # A data frame is one too.


class Spec(NamedTuple):
    """What an option takes. `kind` is bool, int, float, or the name of a kind of text."""

    kind: type | str
    help: str
    least: float = 0
    most: float = 1e18
    choices: tuple[str, ...] = ()


def option(default: Any, spec: Spec) -> Any:
    return field(default=default, metadata={"spec": spec})


def suggest(name: str, known: Sequence[str]) -> str:
    from difflib import get_close_matches

    near = get_close_matches(name, known, n=1)
    return f"there is no option {name!r}" + (f". Did you mean {near[0]!r}?" if near else "")


def declared(*declarations: Any) -> dict[str, Field[Any]]:
    """Return the fields that are flags and keywords, by name."""
    return {item.name: item for each in declarations for item in fields(each) if item.metadata}


@cache
def _declared_fields(declaration: Any) -> tuple[Field[Any], ...]:
    return tuple(declared(declaration).values())


def check_fields(options: Any) -> None:
    """Check each number, choice and switch of a frozen dataclass, and give it its declared type."""
    for item in _declared_fields(options.__class__):
        value = getattr(options, item.name)
        spec = item.metadata["spec"]
        # A default is valid as it stands, and thousands of cells each make several of these.
        if value is item.default and (value is None or spec.kind is not float):
            continue
        if spec.choices and not (isinstance(value, str) and value in spec.choices):
            raise OptionError(
                f"{flag(item.name)} must be one of {', '.join(spec.choices)}, not {value!r}"
            )
        if isinstance(spec.kind, str):
            continue
        if spec.kind is bool:
            wanted, valid = "True or False", isinstance(value, Real | np.bool_) and value in (0, 1)
        else:
            noun = "a whole number" if spec.kind is int else "a number"
            limit = f"to {spec.most:g}" if spec.most < 1e18 else "up"
            wanted = f"{noun} from {spec.least:g} {limit}"
            valid = isinstance(value, Real | np.bool_) and spec.least <= value <= spec.most
            valid = valid and (spec.kind is float or value == math.floor(value))
        if not valid:
            raise OptionError(f"{flag(item.name)} must be {wanted}, not {value!r}")
        object.__setattr__(options, item.name, spec.kind(value))


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Everything that decides the weights."""

    preset: str | None = option(
        None,
        Spec(
            "NAME",
            "Take another program's method, mask and settings. Further options override them.",
            choices=("cooler", "juicer", "hicpro"),
        ),
    )
    method: str = option(
        "auto",
        Spec(
            "METHOD",
            "exact: equal row sums. shrink: for shallow maps. auto: shrink below 50 contacts a "
            "bin, and else exact. vc, vc-sqrt: one over the coverage, or over its root.",
            choices=("auto", "exact", "shrink", "vc", "vc-sqrt"),
        ),
    )
    shrink_strength: float | None = option(
        None,
        Spec(
            float,
            "Pseudocounts added to each bin. More of them give smoother but more biased weights.  "
            "[default: 0.5, and more as far as a prior predicts the map]",
            1e-3,
            1e9,
        ),
    )
    scale: str = option(
        "unit",
        Spec(
            "SCALE",
            "unit: rows sum to 1 on average. counts: the balanced map keeps its total.",
            choices=("unit", "counts"),
        ),
    )
    shared_mask: bool = option(
        False, Spec(bool, "Give all matrices of one bin size weights over the same bins.")
    )
    pooled: bool = option(
        False, Spec(bool, "Give all matrices of one bin size the weights of their sum.")
    )
    prior: str | os.PathLike[str] | None = option(
        None, Spec("PATH|pooled", "Shrink towards the weights of a deeper map, or of the pool.")
    )
    cis_only: bool = option(False, Spec(bool, "Balance each chromosome on its own contacts."))
    trans_only: bool = option(False, Spec(bool, "Balance the contacts between chromosomes."))
    ignore_diags: int = option(2, Spec(int, "Diagonals to ignore; 1 is the main one alone."))
    ignore_dist: int | None = option(
        None, Spec(int, "Also ignore the diagonals within this many bp.")
    )
    min_nnz: int | None = option(
        None, Spec(int, "Mask bins with fewer partners than this.  [default: 10, or 0 with shrink]")
    )
    min_count: float = option(0, Spec(float, "Mask bins with fewer contacts than this."))
    min_percentile: float = option(
        0, Spec(float, "Mask this percentage of non-empty bins, lowest first.", most=99)
    )
    mad_max: float | None = option(
        None,
        Spec(
            float,
            "Mask bins this many MADs below the median log coverage; 0 for none.  [default: 5]",
        ),
    )
    mad_high: float = option(
        0, Spec(float, "Mask bins this many MADs above the median log coverage; 0 for none.")
    )
    blacklist: PerBin | None = option(
        None, Spec("BED|REGIONS", "Mask the bins that these regions touch.")
    )
    include: PerBin | None = option(
        None, Spec("BED|REGIONS", "Balance only the bins that these touch, such as chr2:10M-15M.")
    )
    chroms: str | Sequence[str] | None = option(
        None, Spec("NAMES", "Balance only these chromosomes, separated by commas.")
    )
    targets: PerBin | None = option(
        None, Spec("BEDGRAPH", "Make row sums proportional to this profile, such as copy number.")
    )
    targets_column: str | int | None = option(
        None, Spec("COLUMN", "The column of the targets that holds the profile: a name, or from 1.")
    )
    rtol: float = option(
        1e-8, Spec(float, "The largest relative error allowed in a row sum.", 1e-14, 0.5)
    )
    tol: float = option(1e-5, Spec(float, "The largest variance allowed in row sums, in counts²."))
    max_iters: int = option(200, Spec(int, "The most Newton steps to take."))
    # Whether the mask allows for drafts, lost copies and captures. Only presets turn it off.
    adaptive: bool = True

    def __post_init__(self) -> None:
        check_fields(self)
        if self.cis_only and self.trans_only:
            raise OptionError(
                f"{flag('cis_only', True)} and {flag('trans_only', True)} exclude each other"
            )
        if not isinstance(self.prior, str | os.PathLike | None):
            raise OptionError(f"{flag('prior')} must be a path, or the word pooled")
        if self.pooled and (self.shared_mask or self.prior_is_pool):
            other = flag("shared_mask", True) if self.shared_mask else flag("prior", "pooled")
            raise OptionError(f"{flag('pooled', True)} and {other} exclude each other")
        if self.targets_column is not None and not (
            isinstance(self.targets, str | os.PathLike) or hasattr(self.targets, "columns")
        ):
            raise OptionError(f"{flag('targets_column')} needs a table for {flag('targets')}")

    @property
    def mode(self) -> Mode:
        return "cis" if self.cis_only else "trans" if self.trans_only else "genome"

    @property
    def prior_is_pool(self) -> bool:
        return self.prior == "pooled"

    @property
    def together(self) -> str | None:
        """The option, if any, that makes one matrix's weights depend on those beside it."""
        if self.pooled or self.shared_mask:
            return flag("pooled" if self.pooled else "shared_mask", True)
        return flag("prior", "pooled") if self.prior_is_pool else None
