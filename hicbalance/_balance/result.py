"""`Result`: the weights of one matrix, with all that is known about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Mask, Vector, median
from hicbalance._balance.applying import apply_weights, has_coordinates
from hicbalance._balance.display import html_fields, show_length, text_fields
from hicbalance._balance.distances import Library
from hicbalance._balance.filters import Cutoff
from hicbalance._balance.genome import Genome
from hicbalance._balance.reasons import Reason, count_masked
from hicbalance._balance.settings import Fitted, Membership, Settings
from hicbalance._engine.solver.newton import Step
from hicbalance._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# A sample of so many bins gives a good median, at little cost on the largest maps.
MAX_BINS_FOR_MEDIAN = 1 << 16
# Rao et al. (2014) call a resolution usable if this share of its bins has 1,000 contacts.
MIN_DEEP_BIN_SHARE = 0.8

Status = Literal["converged", "unconverged", "empty", "impossible", "unverified"]


class BlockStats(NamedTuple):
    """The statistics that cooler records, with one value per part that is balanced on its own."""

    scale: Vector
    var: Vector
    converged: Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class Details:
    """What the package needs in order to store, check and draw a result. It is not public."""

    genome: Genome
    blocks: BlockStats
    # Another tool's column has no settings, and only its attributes say how it was made.
    settings: Settings | None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # These are the warnings that are about the map, and so hold at any resolution.
    findings: tuple[str, ...] = ()
    membership: Membership | None = None
    library: Library | None = None
    targets: Vector | None = None
    stderr: Vector | None = None
    terms: Mapping[str, Vector] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.settings.used.method if self.settings else "another tool's"

    @property
    def fitted(self) -> Fitted:
        return self.settings.fitted if self.settings else Fitted()


class Home(NamedTuple):
    """The file that a result came from. A result of an array has none. It is not public."""

    # This is the address of the matrix.
    source: Any = None
    # This is the file's stamp at the time when the caller got the result.
    stamp: Any = None
    # This stores a result under a name, by force or not. It is None once the result is stored.
    store: Callable[["Result", str, bool], None] | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result:
    """The weights of one matrix, and how they were found. Print it for a summary.

    Attributes
    ----------
    weights
        One weight per bin, with NaN for masked bins. A balanced contact is the raw count times the
        weights of its two bins. The array is read-only.
    reasons
        One `Reason` code per bin, which says why it is masked. Kept bins have 0. The array is
        read-only.
    status
        ``converged`` or ``unconverged``. It is ``empty`` if every bin is masked, and
        ``impossible`` if the map as a whole has no trans-only weights, or none that fit in
        float64. Loaded weights whose file records no status are ``unverified``.
    message
        Why the weights did not converge, and what to try. It is empty if they did.
    error
        The largest relative error of a kept row. For exact weights, that is how far a row sum is
        from its target.
    history
        ``(step, error, passes)`` at the start and after each Newton step.
    cutoffs
        ``(option, least, most, removes)`` for each filter that ran.
    warnings
        Messages about anything in the map or its weights that you should look at.
    """

    weights: Vector
    reasons: Bytes
    status: Status
    message: str = ""
    error: float = np.nan
    history: tuple[Step, ...] = ()
    cutoffs: tuple[Cutoff, ...] = ()
    warnings: tuple[str, ...] = ()
    details: Details
    home: Home = field(default_factory=Home)

    def __post_init__(self) -> None:
        self.weights.setflags(write=False)
        self.reasons.setflags(write=False)

    @property
    def stats(self) -> dict[str, Any]:
        """The attributes stored with the weights: cooler's, such as ``scale``, and our own."""
        details = self.details
        if details.settings is None:
            return {**details.attributes, "divisive_weights": False}
        stats = details.settings.attributes() | {"divisive_weights": False}
        for name, values in details.blocks._asdict().items():
            # As in cooler, cis-only weights have one value per chromosome.
            if details.settings.used.cis_only:
                stats[name] = values.copy()
            else:
                stats[name] = values[0].item()
        if details.membership:
            stats |= details.membership.attributes()
        return stats

    @property
    def stderr(self) -> Vector:
        """The standard error of the logarithm of each weight, to three digits.

        It is the noise that comes from sampling contacts: 0.05 means about 5%. It is NaN for masked
        bins. It is NaN for all bins with the methods ``vc`` and ``vc-sqrt``, and where the counts
        are not whole numbers.
        """
        if self.details.stderr is None:
            return np.broadcast_to(np.nan, self.weights.shape)
        return np.broadcast_to(self.details.stderr.astype(np.float64), self.weights.shape)

    @property
    def converged(self) -> bool:
        """Whether there are weights, and every kept row sum is within the tolerance."""
        return self.status == "converged"

    @property
    def steps(self) -> int:
        """The number of Newton steps taken."""
        return max(0, len(self.history) - 1)

    @property
    def kept(self) -> int:
        """The number of bins that are not masked."""
        return len(self.reasons) - int(np.count_nonzero(self.reasons))

    @property
    def masked(self) -> dict[str, int]:
        """The number of masked bins, by the reason for masking them."""
        return count_masked(self.reasons)

    def to_frame(self) -> "pd.DataFrame":
        """Return a data frame with one row per bin.

        Its columns are ``chrom``, ``start``, ``end``, ``weight``, ``reason`` and ``stderr``.
        """
        frame = weights_frame(self.details.genome, self.weights, self.reasons)
        frame["stderr"] = self.stderr.copy()
        return frame

    def apply(self, contacts: Any) -> Any:
        """Multiply a raw map by the weights, and return the balanced map. The input is unchanged.

        Parameters
        ----------
        contacts
            The whole matrix, a data frame of pixels with ``bin1_id``, ``bin2_id`` and ``count``, or
            a `cooler.Cooler`, which stands for its pixels.

        Returns
        -------
        array, sparse matrix or pandas.DataFrame
            The same kind of matrix, or the pixels with a new column ``balanced``. As in cooler,
            masked rows and columns are NaN.
        """
        return apply_weights(self.weights, self.details.genome, contacts)

    def store(self, *, name: str = "weight", force: bool = False) -> None:
        """Store the weights in the file that they came from, unless its contacts have changed.

        Parameters
        ----------
        name
            The name of the column. In a .hic file the default name becomes NEWTON, GW_NEWTON or
            INTER_NEWTON.
        force
            Replace an existing column of that name.
        """
        if self.home.store is None:
            raise InputError(
                "this result cannot be stored: it is in its file already, or came from an array"
            )
        self.home.store(self, name, force)

    def __repr__(self) -> str:
        return text_fields(_shown_fields(self))

    def _repr_html_(self) -> str:
        return html_fields(_shown_fields(self))


def _shown_fields(result: Result) -> list[tuple[str, str]]:
    """Return the labels and values that a single result shows. Empty ones are left out."""
    status = str(result.status)
    if result.steps > 1:
        status += f" in {result.steps} steps"
    masked = [f"{reason} {count:,}" for reason, count in result.masked.items()]
    fields = [
        ("file", _shown_file(result)),
        ("resolution", _shown_resolution(result.details.genome)),
        ("status", status),
        ("method", result.details.method),
        ("bins kept", _shown_kept(result)),
        ("masked", ", ".join(masked)),
        ("row error", _shown_number(result.error, ".1e")),
        ("weight error", _shown_number(typical_error(result.stderr), ".1%")),
        ("message", result.message),
    ]
    fields += [("warning", warning) for warning in result.warnings]
    return [(label, value) for label, value in fields if value]


def summary_row(result: Result) -> dict[str, str]:
    """Return what a result shows in a table of several, under the titles of the columns."""
    return {
        "file": _shown_file(result),
        "resolution": _shown_resolution(result.details.genome),
        "bins kept": _shown_kept(result),
        "contacts per bin": _shown_number(result.details.fitted.median_contacts, ",.0f"),
        "method": result.details.method,
        "status": result.status,
    }


def _shown_file(result: Result) -> str:
    """Name the file, with its group unless the resolution tells that already."""
    address = result.home.source
    if address is None:
        return ""
    # A file in the working directory is shown without the long path to that.
    with suppress(ValueError, OSError):
        address = address._replace(path=address.path.relative_to(Path.cwd()))
    if address.group == f"/resolutions/{result.details.genome.binsize}":
        return str(address.path)
    return str(address)


def _shown_resolution(genome: Genome) -> str:
    if genome.binsize:
        return show_length(genome.binsize)
    return "variable bins" if has_coordinates(genome) else ""


def _shown_kept(result: Result) -> str:
    bins = len(result.weights)
    return f"{result.kept:,} of {bins:,} ({result.kept / bins:.0%})"


def _shown_number(value: float | None, spec: str) -> str:
    if value is None or not np.isfinite(value):
        return ""
    return format(value, spec)


def weights_frame(genome: Genome, weights: Vector, reasons: Bytes) -> "pd.DataFrame":
    """Return one row per bin, with its coordinates, its weight and the reason why it is masked."""
    import pandas as pd

    labels = [reason.label for reason in Reason]
    columns = {
        "chrom": pd.Categorical.from_codes(genome.chromosome_ids(), genome.names),
        "start": genome.starts,
        "end": genome.ends,
        "weight": weights,
        "reason": pd.Categorical.from_codes(reasons, labels),
    }
    return pd.DataFrame(columns)


def with_details(result: Result, **changes: Any) -> Result:
    """Return a copy of the result, with these fields of its details changed."""
    return replace(result, details=replace(result.details, **changes))


def typical_error(stderr: Vector) -> float:
    """Return the median standard error, or NaN if no bin has one."""
    step = 1 + len(stderr) // MAX_BINS_FOR_MEDIAN
    sampled = stderr[::step]
    return median(sampled[np.isfinite(sampled)])


def finest_usable(matrices: Iterable[tuple[int | None, float | None]]) -> int | None:
    """Return the finest resolution at which every matrix is deep enough, if there is one.

    Each matrix is given as its resolution and its `share_with_1000`. Either may be unknown.
    """
    deep = set()
    shallow = set()
    for resolution, share in matrices:
        if not resolution or share is None:
            continue
        if share < MIN_DEEP_BIN_SHARE:
            shallow.add(resolution)
        else:
            deep.add(resolution)
    return min(deep - shallow, default=None)


def supported_resolution(matrices: Sequence[tuple[int | None, float | None]]) -> str:
    """Say what `finest_usable` finds, in a sentence. It is empty if no matrix can be judged."""
    rule = f"{MIN_DEEP_BIN_SHARE:.0%} of the non-empty bins have 1,000 contacts"
    finest = finest_usable(matrices)
    if finest:
        return f"{finest:,} bp is the finest resolution at which {rule}."
    if any(resolution and share is not None for resolution, share in matrices):
        return f"there is no resolution at which {rule}."
    return ""
