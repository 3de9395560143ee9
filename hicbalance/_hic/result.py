"""What balancing one matrix gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hicbalance._arrays import Bytes, Vector
from hicbalance._engine.solver.newton import Step
from hicbalance._hic.filters.base import Cutoff
from hicbalance._hic.genome import Genome
from hicbalance._hic.reasons import Reason, count_masked

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["converged", "unconverged", "empty", "impossible"]


@dataclass(frozen=True, eq=False, kw_only=True)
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
        map as a whole has no trans-only weights.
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
    stats
        cooler's column attributes, among them ``scale``, and the remaining settings.
    """

    weights: Vector = field(repr=False)
    reasons: Bytes = field(repr=False)
    status: Status
    message: str = ""
    error: float = np.nan
    history: tuple[Step, ...] = field(default=(), repr=False)
    cutoffs: tuple[Cutoff, ...] = field(default=(), repr=False)
    warnings: tuple[str, ...] = ()
    stats: dict[str, Any] = field(repr=False)
    _genome: Genome = field(repr=False)
    _targets: Vector | None = field(default=None, repr=False)
    _stderr: Vector | None = field(default=None, repr=False)
    _terms: Mapping[str, Vector] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.weights.setflags(write=False)
        self.reasons.setflags(write=False)

    @property
    def stderr(self) -> Vector:
        """The standard error of each log weight, from the sampling of contacts. Read-only.

        NaN where masked, and throughout for ``vc``, ``vc-sqrt`` and counts that are not whole.
        """
        return np.broadcast_to(np.nan if self._stderr is None else self._stderr, self.weights.shape)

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

        genome = self._genome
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
