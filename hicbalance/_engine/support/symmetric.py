"""Which indices of a symmetric matrix make balancing impossible.

The rule, from the Dulmage–Mendelsohn decomposition, repeats until it finds nothing:

1. Take a maximum flow from rows to columns, a matching if the targets are equal. Drop every
   row that an alternating path reaches from an unsatisfied row.
2. Once all are satisfied, drop the rows of each strong component that has links coming in
   and none going out.

It runs on a thin random sample of the non-zeros. A set of rows is dropped only after a pass
over the whole matrix has shown that no entry leads out of it; entries that do are sampled in
turn. So the answer is that of the whole matrix, and memory grows with its side only.
"""

from typing import Protocol

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._engine.support.graph import Sample, mark_exits, strong_components
from hicbalance._engine.support.transport import Transport

ENTRIES_PER_ROW = 5
SMALL_SAMPLE = 1 << 20  # So many entries cost less to take whole than to come back for.
# Unequal targets are counted in units of 2⁻³⁰ of the largest, and sets whose totals agree to
# a few units are taken as tied.
UNITS = 1 << 30
CRUMB = 16


class Pattern(Protocol):
    """The non-zeros of a symmetric matrix.

    `labels` has two columns: an index's label as a row, and as a column. An entry is a link
    if its row and its column have different labels, and neither is negative.
    """

    def count_links(self, labels: Ids) -> Indices:
        """Count each row's links."""

    def sample_links(self, labels: Ids, rates: Vector, seed: int) -> list[Ids]:
        """Draw each link with its row's probability, as arrays of (row, column) pairs."""


def balanceable(pattern: Pattern, kept: Mask, targets: Vector | None = None) -> Mask:
    """Return what is left of `kept` once the indices that prevent balancing are dropped."""
    search = _Search(pattern, kept, targets)
    while search.kept.any():
        culprits = search.starved()
        if not culprits.any():
            culprits = search.dead_ends()
        if not culprits.any():
            break
        search.drop(culprits)
    return search.kept


class _Search:
    def __init__(self, pattern: Pattern, kept: Mask, targets: Vector | None) -> None:
        self.kept = kept.copy()
        self._pattern = pattern
        self._sample = Sample(len(kept))
        self._whole = ~kept  # Rows whose every entry is in the sample.
        self._draws = 0
        if targets is None:
            self._flow = Transport(kept.astype(np.int32), crumb=0)
        else:
            units = np.rint(targets / targets[kept].max(initial=1e-300) * kept * UNITS)
            self._flow = Transport((np.maximum(units, 64 * CRUMB) * kept).astype(np.int32), CRUMB)
        quota = max(ENTRIES_PER_ROW, SMALL_SAMPLE // max(1, int(kept.sum())))
        self._whole = self._draw(kept, 0, 1, quota) <= quota

    def starved(self) -> Mask:
        """Find the rows that have more to give than their columns can take."""
        while True:
            rows, columns = self._flow.maximise(self._sample)
            if not self._draw(rows, 1, columns, ENTRIES_PER_ROW).any():
                return rows

    def dead_ends(self) -> Mask:
        """Find the components that use up columns which other rows need as well."""
        of_row, of_column = self._flow.clusters()
        while True:
            of_row, of_column = self._components(of_row, of_column)
            exits = np.zeros(len(of_row), dtype=bool)
            mark_exits(self._sample.starts, self._sample.columns, of_row, of_column, exits)
            closed = self.kept & ~exits[of_row]
            if not self._draw(closed, of_row, of_column, ENTRIES_PER_ROW).any():
                break
        # By symmetry, links come into a component if they go out of its transpose, whose rows
        # are the component's columns.
        entered = np.zeros(len(of_row), dtype=bool)
        entered[of_column[self.kept & ~closed]] = True
        return closed & entered[of_row]

    def drop(self, culprits: Mask) -> None:
        self.kept &= ~culprits
        self._sample.keep(self.kept)
        self._flow.keep(self.kept)

    def _components(self, of_row: Ids, of_column: Ids) -> tuple[Ids, Ids]:
        """Label the strong components, given labels of sets that each lie within one."""
        graph = self._sample
        if (of_row != np.arange(len(of_row))).any():
            graph = graph.merged(of_row)
        component = strong_components(graph.starts, graph.columns, of_column)
        return component[of_row], component[of_column]

    def _draw(
        self, rows: Mask, of_row: Ids | int, of_column: Ids | Mask | int, quota: int
    ) -> Indices:
        """Sample about `quota` links of each of `rows`, and return how many each has."""
        rows = rows & ~self._whole
        if not rows.any():
            return np.zeros(len(rows), dtype=np.int64)
        labels = np.empty((len(rows), 2), dtype=np.int32)
        labels[:, 0] = np.where(rows, of_row, -1)
        labels[:, 1] = np.where(self.kept, of_column, -1)
        links = self._pattern.count_links(labels)
        if links.any():
            self._draws += 1
            rates = quota / np.maximum(links, quota)
            self._sample.add(self._pattern.sample_links(labels, rates, self._draws))
        return links
