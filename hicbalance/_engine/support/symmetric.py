"""Which indices of a symmetric matrix make balancing impossible.

Weights exist only if some matrix with the same non-zeros has the wanted row and column sums. Such a
matrix is a flow from the rows to the columns that uses every entry. What prevents one is always a
set of rows with too few partners, such as two bins whose only contacts are with the same third.

The rule, from the Dulmage–Mendelsohn decomposition, repeats until it finds nothing:

1. Take a maximum flow from rows to columns, a matching if the targets are equal. Drop every
   row that an alternating path reaches from an unsatisfied row.
2. Once all are satisfied, drop the rows of each dead end: a strong component of the residual graph
   that has links coming in and none going out.

It runs on a small sample of the non-zeros. A set of rows is dropped only after a pass over the
whole matrix has shown that no entry leads out of it. Entries that do are added to the sample. So
the answer is that of the whole matrix, while memory grows only with the number of rows.

A chain loses one link per round, so a round looks only near what the last one dropped. A set
that has lost no partner cannot have become a dead end.
"""

from copy import deepcopy
from typing import Protocol

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._engine.support.graph import Subgraph
from hicbalance._engine.support.sinks import Sinks, find_sinks
from hicbalance._engine.support.transport import Transport

# A sample takes about this many entries of a row. Rows with up to twice as many are taken whole.
ENTRIES_PER_ROW = 6
# The first sample may always have this many entries, which cost less than a second pass would.
SMALL_SAMPLE_ENTRIES = 1 << 20
# After this many rounds the matrix is taken to have long chains, for which two flows are faster.
ROUNDS_WITH_ONE_FLOW = 4
# If entries have to be added this many times, the first sample did not suit the matrix.
DRAWS_BEFORE_RANDOM_SAMPLE = 2

# These are the two columns of an array of labels.
_AS_ROW = 0
_AS_COLUMN = 1
_NO_LABEL = -1


class Pattern(Protocol):
    """The non-zeros of a symmetric matrix.

    `labels` has two columns: an index's label as a row, and as a column. An entry is a link
    if its row and its column have different labels, and neither is negative.
    """

    def count_links(self, labels: Ids) -> Indices:
        """Count each row's links."""

    def first_links(self, needs: Ids) -> list[Ids]:
        """Choose entries near the diagonal, as arrays of (row, column) pairs.

        `needs` has two columns, which are used up: how many of an index's entries are wanted,
        or −1 to leave it out, and how many it has. If those are equal, all are chosen.
        """

    def sample_links(self, labels: Ids, rates: Vector, seed: int) -> list[Ids]:
        """Draw each link with its row's probability, as arrays of (row, column) pairs."""


def balanceable(pattern: Pattern, kept: Mask, targets: Vector | None = None) -> Mask:
    """Return what is left of `kept` once the indices that prevent balancing are dropped."""
    search = _Search(pattern, kept, targets)
    while True:
        unsatisfiable = search.unsatisfiable_rows()
        if len(unsatisfiable):
            search.drop(unsatisfiable)
            continue
        dead_ends = search.dead_end_rows()
        if not len(dead_ends):
            return search.kept
        search.drop(dead_ends)
        search.swap_flows()


class _Search:
    """The two steps of the rule, on a sample of the entries that grows where it has to."""

    def __init__(self, pattern: Pattern, kept: Mask, targets: Vector | None) -> None:
        self.kept = kept.copy()
        self._pattern = pattern
        self._subgraph = Subgraph(kept)
        self._is_partial = self._take_first_sample()  # These rows have entries outside the sample.
        # Every dead end holds one of these rows. At first that is all of them.
        self._rows_to_search = [np.flatnonzero(kept).astype(np.int32)]
        self._flows = [Transport(kept, targets)]  # The first is the one in use.
        self._draws = 0
        self._rounds = 0

    def unsatisfiable_rows(self) -> Ids:
        """Find the rows that together have more to ship than their columns can take."""
        while True:
            rows, columns = self._flows[0].maximise(self._subgraph)
            if not self._is_partial[rows].any():
                return rows
            nodes = np.concatenate([2 * rows, 2 * columns + 1])
            if not self._add_links_out_of(nodes, set_labels=0):
                return rows

    def dead_end_rows(self) -> Ids:
        """Find the rows that use up columns which other rows need as well."""
        rows = np.concatenate(self._rows_to_search)
        self._rows_to_search = []
        while True:
            sinks = find_sinks(self._subgraph, self._flows[0], rows)
            rows = sinks.nodes >> 1
            if not self._is_partial[rows].any():
                return sinks.dead_rows
            nodes, set_labels = _with_mirrors(sinks)
            if not self._add_links_out_of(nodes, set_labels):
                return sinks.dead_rows

    def drop(self, indices: Ids) -> None:
        self.kept[indices] = False
        partners = self._subgraph.drop(indices)
        self._rows_to_search.append(partners)
        for flow in self._flows:
            flow.withdraw(indices, partners)

    def swap_flows(self) -> None:
        """Go back to the flow of the round before, once there have been a few rounds.

        Taking the end off a chain shifts the flow all along it, and taking off the next link
        shifts it back. So two flows, used in turn, each need mending only at the end.
        """
        self._rounds += 1
        if self._rounds == ROUNDS_WITH_ONE_FLOW:
            self._flows.append(deepcopy(self._flows[0]))
        self._flows.reverse()

    def _take_first_sample(self) -> Mask:
        """Fill the subgraph with entries near the diagonal, and mark the rows that have more."""
        labels = _labels_linking(self.kept, self.kept)
        entries = self._pattern.count_links(labels)
        kept_nodes = 2 * int(self.kept.sum())
        quota = max(ENTRIES_PER_ROW, SMALL_SAMPLE_ENTRIES // max(1, kept_nodes))
        is_partial = entries > 2 * quota

        needs = np.empty_like(labels)
        wanted, available = needs.T
        available[:] = entries
        wanted[:] = entries
        wanted[is_partial] = quota
        wanted[~self.kept] = -1
        self._subgraph.add(self._pattern.first_links(needs))
        return is_partial

    def _add_links_out_of(self, nodes: Ids, set_labels: Ids | int) -> bool:
        """Sample the entries that lead from the rows of a set to columns outside it.

        `set_labels` says which set each of the nodes belongs to. Return whether there are any such
        entries. If not, the sets are closed in the whole matrix, and not only in the sample.
        """
        no_rows = np.zeros_like(self.kept)
        labels = _labels_linking(no_rows, self.kept)
        labels.reshape(-1)[nodes] = set_labels
        labels[~self._is_partial, _AS_ROW] = _NO_LABEL
        if labels[:, _AS_ROW].max() == _NO_LABEL:
            return False
        if not self._add_sample(labels, ENTRIES_PER_ROW):
            return False
        if self._draws == DRAWS_BEFORE_RANDOM_SAMPLE:
            every_entry = _labels_linking(self._is_partial & self.kept, self.kept)
            self._add_sample(every_entry, ENTRIES_PER_ROW / 2)
        return True

    def _add_sample(self, labels: Ids, links_per_row: float) -> bool:
        """Add a random sample of the links to the subgraph. Return whether there are any links."""
        links = self._pattern.count_links(labels)
        if not links.any():
            return False
        self._draws += 1
        rates = links_per_row / np.maximum(links, links_per_row)
        self._subgraph.add(self._pattern.sample_links(labels, rates, self._draws))
        return True


def _labels_linking(rows: Mask, columns: Mask) -> Ids:
    """Return labels that make a link of every entry in these rows and columns."""
    labels = np.full((len(rows), 2), _NO_LABEL, dtype=np.int32)
    labels[:, _AS_ROW][rows] = 0
    labels[:, _AS_COLUMN][columns] = labels.size  # No set has this label, since no node has it.
    return labels


def _with_mirrors(sinks: Sinks) -> tuple[Ids, Ids]:
    """Return the nodes of the sets that must be shown to be closed, and each one's set label.

    These are the sinks, and the mirror images of those that seem to have no link coming in. By
    symmetry, no link comes into a component if none goes out of its mirror image.
    """
    mirror_nodes = sinks.nodes[~sinks.entered] ^ 1
    mirror_labels = sinks.labels[~sinks.entered] ^ 1
    nodes = np.concatenate([sinks.nodes, mirror_nodes])
    labels = np.concatenate([sinks.labels, mirror_labels])
    return nodes, labels
