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

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._contacts.layout import Mode
from hicbalance._errors import OptionError, flag

# Something that is given bin by bin: a file, regions as text, an array or a data frame.
PerBin = str | os.PathLike[str] | ArrayLike

# The upper limit of a number that has none of its own. It still fits a 64-bit integer.
NO_LIMIT = 1e18


class Spec(NamedTuple):
    """What an option takes, and how the help presents it."""

    # This is bool, int or float. For text it is the word that stands for the value in the help,
    # such as "FILE", and it is empty if only Python has the option.
    kind: type | str
    # The help names every choice. It ends in "[default: ...]" if the default needs words.
    help: str
    group: HelpGroup
    least: float = 0
    most: float = NO_LIMIT
    choices: tuple[str, ...] = ()
    # The one-letter flag, such as "-p".
    short: str | None = None


def option(default: Any, spec: Spec) -> Any:
    """Declare a field of a dataclass as an option, which becomes a flag and a keyword."""
    return field(default=default, metadata={"spec": spec})


def declared(*declarations: Any) -> dict[str, Field[Any]]:
    """Return the fields of these dataclasses that were declared with `option`, by name."""
    options = {}
    for declaration in declarations:
        for item in fields(declaration):
            if "spec" in item.metadata:
                options[item.name] = item
    return options


def suggest(name: str, known: Sequence[str]) -> str:
    """Return the message for an unknown option, with the known one that is most like it."""
    from difflib import get_close_matches

    message = f"there is no option {name!r}"
    similar = get_close_matches(name, known, n=1)
    if similar:
        message += f". Did you mean {similar[0]!r}?"
    return message


def check_fields(options: Any) -> None:
    """Check each number, choice and switch of a frozen dataclass, and give it its declared type."""
    for item in _declared_fields(options.__class__):
        value = getattr(options, item.name)
        spec = item.metadata["spec"]
        # Defaults are skipped to save time, since thousands of cells each make several of these
        # objects. Only a default such as 0 for a float still has to be given its type.
        if value is item.default and (value is None or spec.kind is not float):
            continue
        if not _is_valid(value, spec):
            raise OptionError(f"{flag(item.name)} must be {_describe_valid(spec)}, not {value!r}")
        if not isinstance(spec.kind, str):
            object.__setattr__(options, item.name, spec.kind(value))


@cache
def _declared_fields(declaration: Any) -> tuple[Field[Any], ...]:
    return tuple(declared(declaration).values())


def _is_valid(value: Any, spec: Spec) -> bool:
    if spec.choices:
        return isinstance(value, str) and value in spec.choices
    if isinstance(spec.kind, str):
        # Free text is checked by the code that reads it.
        return True
    is_number = isinstance(value, Real | np.bool_)
    if not is_number:
        return False
    if spec.kind is bool:
        return value in (0, 1)
    if not spec.least <= value <= spec.most:
        return False
    return spec.kind is float or bool(value == math.floor(value))


def _describe_valid(spec: Spec) -> str:
    if spec.choices:
        return f"one of {', '.join(spec.choices)}"
    if spec.kind is bool:
        return "True or False"
    noun = "a whole number" if spec.kind is int else "a number"
    if spec.most < NO_LIMIT:
        return f"{noun} from {spec.least:g} to {spec.most:g}"
    return f"{noun} from {spec.least:g} up"


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Everything that decides the weights."""

    preset: str | None = option(
        None,
        Spec(
            "NAME",
            "Balance with the method, filters and settings of another program: cooler, juicer or "
            "hicpro. Any other option that you give overrides the preset.",
            HelpGroup.METHOD,
            choices=("cooler", "juicer", "hicpro"),
        ),
    )
    method: str = option(
        "auto",
        Spec(
            "METHOD",
            "exact makes all row sums equal, as ICE and KR do. shrink gives less noisy weights on "
            "shallow maps. auto uses shrink below 50 contacts per bin, and exact otherwise. vc and "
            "vc-sqrt divide by each bin's coverage, or by its square root.",
            HelpGroup.METHOD,
            choices=("auto", "exact", "shrink", "vc", "vc-sqrt"),
        ),
    )
    shrink_strength: float | None = option(
        None,
        Spec(
            float,
            "Pseudocounts that the method shrink adds to each bin. More of them give smoother but "
            "more biased weights.  [default: 0.5, or more if a prior predicts the map well]",
            HelpGroup.METHOD,
            least=1e-3,
            most=1e9,
        ),
    )
    scale: str = option(
        "unit",
        Spec(
            "SCALE",
            "With unit, the balanced rows sum to 1 on average. With counts, the balanced map has "
            "the same total as the raw map.",
            HelpGroup.METHOD,
            choices=("unit", "counts"),
        ),
    )
    shared_mask: bool = option(
        False,
        Spec(
            bool,
            "Mask a bin in all samples if it is masked in any. Each sample still gets its own "
            "weights.",
            HelpGroup.SAMPLES,
        ),
    )
    pooled: bool = option(
        False,
        Spec(
            bool,
            "Balance the sum of the samples, and give each sample those weights, scaled to its "
            "depth.",
            HelpGroup.SAMPLES,
        ),
    )
    prior: str | os.PathLike[str] | None = option(
        None,
        Spec(
            "PATH|pooled",
            "Shrink the weights of a shallow map towards those of a deeper, balanced map with the "
            "same bins. The word pooled stands for the sum of the other samples or cells.",
            HelpGroup.SAMPLES,
        ),
    )
    cis_only: bool = option(
        False,
        Spec(
            bool,
            "Balance each chromosome separately, on its cis contacts. By default the whole genome "
            "is balanced on all contacts.",
            HelpGroup.EVERYDAY,
        ),
    )
    trans_only: bool = option(
        False,
        Spec(bool, "Balance on the contacts between chromosomes only.", HelpGroup.CONTACTS),
    )
    ignore_diags: int = option(
        2,
        Spec(
            int,
            "Ignore the contacts on this many diagonals. 1 ignores only the main diagonal.",
            HelpGroup.CONTACTS,
        ),
    )
    ignore_dist: int | None = option(
        None,
        Spec(int, "Also ignore the diagonals within this distance, in bp.", HelpGroup.CONTACTS),
    )
    min_nnz: int | None = option(
        None,
        Spec(
            int,
            "Mask bins that have fewer non-zero pixels than this.  "
            "[default: 10, or 0 with the method shrink]",
            HelpGroup.MASK,
        ),
    )
    min_count: float = option(
        0,
        Spec(float, "Mask bins that have fewer contacts than this.", HelpGroup.MASK),
    )
    min_percentile: float = option(
        0,
        Spec(
            float,
            "Mask this percentage of the non-empty bins, those with the fewest contacts.",
            HelpGroup.MASK,
            most=99,
        ),
    )
    mad_max: float | None = option(
        None,
        Spec(
            float,
            "Mask bins whose log coverage is more than this many median absolute deviations "
            "(MADs) below the median. 0 turns the filter off.  [default: 5]",
            HelpGroup.MASK,
        ),
    )
    mad_high: float = option(
        0,
        Spec(
            float,
            "Mask bins whose log coverage is more than this many MADs above the median. 0 turns "
            "the filter off.",
            HelpGroup.MASK,
        ),
    )
    blacklist: PerBin | None = option(
        None,
        Spec(
            "BED|REGIONS",
            "Mask the bins that overlap the regions of a BED file, or regions such as "
            "chr2:10M-15M.",
            HelpGroup.MASK,
        ),
    )
    include: PerBin | None = option(
        None,
        Spec(
            "BED|REGIONS",
            "Balance only the bins that overlap the regions of a BED file, or regions such as "
            "chr2:10M-15M, and mask the rest.",
            HelpGroup.MASK,
        ),
    )
    chroms: str | Sequence[str] | None = option(
        None,
        Spec(
            "NAMES",
            "Balance only these chromosomes, such as chr1,chr2, and mask the rest.",
            HelpGroup.MASK,
        ),
    )
    targets: PerBin | None = option(
        None,
        Spec(
            "BEDGRAPH",
            "Make the row sums proportional to this track, such as copy number, instead of equal.",
            HelpGroup.METHOD,
        ),
    )
    targets_column: str | int | None = option(
        None,
        Spec(
            "COLUMN",
            "The column of the targets file that holds the values. Give its name, or its number "
            "counted from 1.",
            HelpGroup.METHOD,
        ),
    )
    rtol: float = option(
        1e-8,
        Spec(
            float,
            "The largest relative error that any balanced row sum may have.",
            HelpGroup.CONVERGENCE,
            least=1e-14,
            most=0.5,
        ),
    )
    tol: float = option(
        1e-5,
        Spec(
            float,
            "The largest variance that the row sums may have, in squared counts. This is cooler's "
            "test of convergence, and it must hold as well.",
            HelpGroup.CONVERGENCE,
        ),
    )
    max_iters: int = option(
        200,
        Spec(int, "Give up after this many Newton steps.", HelpGroup.CONVERGENCE),
    )
    # Whether the mask allows for draft assemblies, lost copies and captures. Only presets turn
    # this off.
    adaptive: bool = True

    def __post_init__(self) -> None:
        check_fields(self)
        if self.cis_only and self.trans_only:
            raise _conflict(flag("cis_only", True), flag("trans_only", True))
        if not isinstance(self.prior, str | os.PathLike | None):
            raise OptionError(f"{flag('prior')} must be a path, or the word pooled")
        if self.pooled and self.shared_mask:
            raise _conflict(flag("pooled", True), flag("shared_mask", True))
        if self.pooled and self.prior_is_pool:
            raise _conflict(flag("pooled", True), flag("prior", "pooled"))
        if self.targets_column is not None and not _is_table(self.targets):
            raise OptionError(f"{flag('targets_column')} needs a table for {flag('targets')}")

    @property
    def mode(self) -> Mode:
        if self.cis_only:
            return "cis"
        if self.trans_only:
            return "trans"
        return "genome"

    @property
    def prior_is_pool(self) -> bool:
        return self.prior == "pooled"

    @property
    def together(self) -> str | None:
        """The option, if any, that makes a sample's weights depend on the other samples.

        It is spelled for use in a message.
        """
        if self.pooled:
            return flag("pooled", True)
        if self.shared_mask:
            return flag("shared_mask", True)
        if self.prior_is_pool:
            return flag("prior", "pooled")
        return None


def _conflict(first: str, second: str) -> OptionError:
    return OptionError(f"{first} and {second} exclude each other")


def _is_table(targets: object) -> bool:
    """Tell whether the targets are a file or a data frame, and so have columns."""
    return isinstance(targets, str | os.PathLike) or hasattr(targets, "columns")
