"""A matrix and its weights, as the plots see them. Pixels are read only when a plot asks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import h5py
import numpy as np

from hicbalance._api.check import Verdict, judge
from hicbalance._arrays import Bytes, Mask, Vector
from hicbalance._errors import OptionError
from hicbalance._formats.cooler.tables import PixelTable
from hicbalance._formats.weights import DIVISIVE_NAMES, Stored
from hicbalance._hic.audit import Convention, has_weight, possible_conventions, row_sums
from hicbalance._hic.filters import Filtered, apply_filters, mad_filter
from hicbalance._hic.genome import Genome
from hicbalance._hic.options import Options
from hicbalance._hic.problem import Problem
from hicbalance._hic.reasons import Reason
from hicbalance._progress import SILENT, Progress
from hicbalance._report.survey import Survey, survey
from hicbalance._threads import ONE_THREAD, ThreadPool

UNRECORDED = max(Reason) + 1  # The code of a masked bin that no known filter explains.
_FILTERS = ("min_nnz", "min_count", "min_percentile", "mad_max")


@dataclass(eq=False)
class Subject:
    """Valid while `group` is open. Only weights with our own record can do without one.

    `windows` are the runs of bins to make maps of. A `verdict` saves judging the column again.
    """

    genome: Genome
    stored: Stored | None
    group: h5py.Group | None = None
    windows: Sequence[range] = ()
    verdict: Verdict | None = None
    pool: ThreadPool = ONE_THREAD
    progress: Progress = SILENT

    @cached_property
    def kept(self) -> Mask:
        if self.stored is None:
            return np.zeros(self.genome.bins, dtype=bool)
        return has_weight(self.stored.weights)

    @cached_property
    def convention(self) -> Convention:
        """The convention under which the column balances, or else the one that it claims."""
        if (stored := self.stored) is None:
            return Convention("genome", Options.ignore_diags)
        claimed = possible_conventions(stored.attrs, stored.ours)[0]
        if stored.ours:
            return claimed
        if stored.name in DIVISIVE_NAMES:
            claimed = claimed._replace(divisive=True)
        verdict = self.verdict or judge(
            self.group, self.genome, stored, None, self.pool, self.progress
        )
        nearest = verdict.convention or claimed
        # Among misfits the nearest is luck, and must not turn the weights upside down.
        return nearest if verdict.state == "ok" or nearest.divisive == claimed.divisive else claimed

    @cached_property
    def factors(self) -> Vector:
        """The weights as multipliers, 0 where masked."""
        factors = np.zeros(self.genome.bins)
        if self.stored is not None:
            weights = self.stored.weights[self.kept]
            with np.errstate(over="ignore"):
                factors[self.kept] = 1 / weights if self.convention.divisive else weights
        return factors

    @cached_property
    def problem(self) -> Problem:
        """The settings on record, with every other filter off; the defaults without a column."""
        if (stored := self.stored) is None:
            return Problem(self.genome, Options())
        mode, diagonals = self.convention[:2]
        options = Options(cis_only=mode == "cis", ignore_diags=diagonals, min_nnz=0, mad_max=0)
        for name in stored.attrs.keys() & _FILTERS:
            with suppress(OptionError):  # Another tool may mean something else by the name.
                options = replace(options, **{name: stored.attrs[name]})
        included = None if stored.reasons is None else stored.reasons != Reason.OUTSIDE.value
        # These cutoffs depend on our record, which a tool that copies the column leaves behind.
        if stored.attrs.get("include_digest") and included is None:
            options = replace(options, mad_max=0, min_percentile=0)
        if stored.attrs.get("targets_digest") and stored.targets is None:
            options = replace(options, mad_max=0)
        return Problem(self.genome, options, included=included, targets=stored.targets)

    @cached_property
    def survey(self) -> Survey:
        table, selection = PixelTable(self.group), self.problem.selection
        return survey(table, selection, self.factors, self.windows, self.pool, self.progress)

    @cached_property
    def filtered(self) -> Filtered:
        return apply_filters(self.survey.coverage, self.problem)

    @cached_property
    def reasons(self) -> Bytes:
        """The reasons on record, or those that the recorded filters give for the masked bins."""
        if self.stored is None:
            return np.zeros(self.genome.bins, dtype=np.uint8)
        known = self.filtered.reasons if self.stored.reasons is None else self.stored.reasons
        return np.where(self.kept, 0, np.where(known, known, UNRECORDED)).astype(np.uint8)

    def mad_cutoffs(self) -> Vector:
        """Return each bin's cutoff in contacts, NaN on an empty chromosome."""
        sums = np.ascontiguousarray(self.survey.coverage.sums)
        problem = self.problem
        return mad_filter(sums, self.genome.offsets, problem.options.mad_max, problem.targets)[1]

    def balanced_sums(self) -> Vector:
        assert self.stored is not None
        table, weights = PixelTable(self.group), self.stored.weights
        found = row_sums(table, self.genome, weights, [self.convention], self.pool, self.progress)
        return next(found)[1]
