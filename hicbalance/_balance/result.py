"""What balancing one matrix gives."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Mask, Vector, median
from hicbalance._balance.applying import apply_weights
from hicbalance._balance.distances import Library
from hicbalance._balance.filters import Cutoff
from hicbalance._balance.genome import Genome
from hicbalance._balance.reasons import Reason, count_masked
from hicbalance._balance.settings import Fitted, Membership, Settings
from hicbalance._engine.solver.newton import Step
from hicbalance._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

SAMPLED = 1 << 16  # Bins enough for a median.
Status = Literal["converged", "unconverged", "empty", "impossible", "unverified"]


class BlockStats(NamedTuple):
    """cooler's figures, under its names, for each part that is balanced on its own."""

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
    """The weights of one matrix, and how they were found.

    Attributes
    ----------
    weights
        One multiplicative weight a bin, NaN where masked. Read-only.
    reasons
        One `Reason` code a bin, 0 where kept. Read-only.
    status
        ``converged``; ``unconverged``; ``empty`` if no bin is left; or ``impossible`` if the
        map as a whole has no trans-only weights, or none that float64 can hold. A loaded
        column that records no status is ``unverified``.
    message
        Why it did not converge and what to try, or an empty string.
    error
        The worst relative error of a kept row in the method's equation.
    history
        ``(step, error, passes)`` at the start and after each Newton step.
    cutoffs
        ``(option, least, most, removes)`` for each filter that ran.
    warnings
        What deserves a look.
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
        """cooler's column attributes, among them ``scale``, and the remaining settings."""
        if self.details.settings is None:
            return {**self.details.attributes, "divisive_weights": False}
        stats = self.details.settings.attributes() | {"divisive_weights": False}
        for name, values in self.details.blocks._asdict().items():
            stats[name] = values.copy() if self.details.settings.used.cis_only else values[0].item()
        return stats | (self.details.membership.attributes() if self.details.membership else {})

    @property
    def stderr(self) -> Vector:
        """The standard error of each log weight, from the sampling of contacts, to three digits.

        NaN where masked, and throughout for ``vc``, ``vc-sqrt`` and counts that are not whole.
        """
        errors = np.nan if self.details.stderr is None else self.details.stderr.astype(np.float64)
        return np.broadcast_to(errors, self.weights.shape)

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
        """The number of masked bins for each reason that took any."""
        return count_masked(self.reasons)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row a bin: ``chrom``, ``start``, ``end``, ``weight``, ``reason``, ``stderr``."""
        import pandas as pd

        genome = self.details.genome
        return pd.DataFrame(
            {
                "chrom": pd.Categorical.from_codes(genome.chromosome_ids(), genome.names),
                "start": genome.starts,
                "end": genome.ends,
                "weight": self.weights,
                "reason": pd.Categorical.from_codes(self.reasons, [r.label for r in Reason]),
                "stderr": self.stderr,
            }
        )

    def apply(self, contacts: Any) -> Any:
        """Return the balanced form of a raw map, which is left as it is.

        Parameters
        ----------
        contacts
            The whole matrix, a pixel table with ``bin1_id``, ``bin2_id`` and ``count``, or a
            `cooler.Cooler`, whose pixel table is taken.

        Returns
        -------
        array, sparse matrix or pandas.DataFrame
            The same kind of matrix, or the table with a column ``balanced``. As in cooler,
            what lies in a masked row or column is NaN.
        """
        return apply_weights(self.weights, self.details.genome, contacts)

    def store(self, *, name: str = "weight", force: bool = False) -> None:
        """Store the weights in the file that they came from, if its pixels have not changed.

        Parameters
        ----------
        name
            The column. In a .hic file the default stands for NEWTON, GW_NEWTON or INTER_NEWTON.
        force
            Replace an existing column.
        """
        if self.home.store is None:
            raise InputError(
                "this result cannot be stored: it is in its file already, or came from an array"
            )
        self.home.store(self, name, force)

    def __repr__(self) -> str:
        return "\n".join(f"{label:<14} {value}" for label, value in self._rows())

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = (f"<tr><th {left}>{k}<td {left}>{html.escape(value)}" for k, value in self._rows())
        return f"<table>{''.join(rows)}</table>"

    def _rows(self) -> list[tuple[str, str]]:
        error, bins = typical_error(self.stderr), len(self.weights)
        rows = [
            ("status", self.status + f" in {self.steps} steps" * (self.steps > 1)),
            ("method", self.details.method),
            ("bins kept", f"{self.kept:,} of {bins:,} ({self.kept / bins:.0%})"),
            ("masked", ", ".join(f"{label} {count:,}" for label, count in self.masked.items())),
            ("row error", f"{self.error:.1e}" if np.isfinite(self.error) else ""),
            ("weight error", f"{error:.1%}" if np.isfinite(error) else ""),
            ("message", self.message),
            *(("warning", warning) for warning in self.warnings),
        ]
        return [row for row in rows if row[1]]


def with_details(result: Result, **changes: Any) -> Result:
    """Return a copy of the result, with these fields of its details changed."""
    return replace(result, details=replace(result.details, **changes))


def typical_error(stderr: Vector) -> float:
    """Return the median standard error, or NaN."""
    sampled = stderr[:: 1 + len(stderr) // SAMPLED]
    return median(sampled[np.isfinite(sampled)])


def finest_usable(levels: Iterable[tuple[int | None, float | None]]) -> int | None:
    """Apply the rule of Rao et al. (2014) to each matrix's bin size and `share_with_1000`."""
    known = [(size, share) for size, share in levels if size and share is not None]
    deep = {size for size, _ in known} - {size for size, share in known if share < 0.8}
    return min(deep, default=None)


def supported_resolution(levels: Sequence[tuple[int | None, float | None]]) -> str:
    rule = "80% of the non-empty bins have 1,000 contacts"
    if finest := finest_usable(levels):
        return f"{finest:,} bp is the finest level at which {rule}."
    is_known = any(size and share is not None for size, share in levels)
    return f"there is no level at which {rule}." if is_known else ""
