"""Which indices of a symmetric matrix make balancing impossible.

The rule, from the Dulmage–Mendelsohn decomposition, repeats until it finds nothing:

1. Take a maximum flow from rows to columns, a matching if the targets are equal. Drop every
   row that an alternating path reaches from an unsatisfied row.
2. Once all are satisfied, drop the rows of each strong component that has links coming in
   and none going out.

It runs on a thin subgraph of the non-zeros. A set of rows is dropped only after a pass over the
whole matrix has shown that no entry leads out of it; entries that do are added in turn. So
the answer is that of the whole matrix, and memory grows with its side only.

A chain loses one link a round, so a round looks only near what the last one dropped. A set
that has lost no partner cannot have become a dead end.
"""

from copy import deepcopy
from typing import Protocol

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._engine.support.graph import Subgraph
from hicbalance._engine.support.sinks import Sinks, find_sinks
from hicbalance._engine.support.transport import Transport

ENTRIES_PER_ROW = 6  # Rows with up to twice as many are taken whole.
SMALL_SAMPLE = 1 << 20  # So many entries cost less to take whole than to come back for.
FEW_ROUNDS, FEW_DRAWS = 4, 2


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
        while len(culprits := search.starved()):
            search.drop(culprits)
        if not len(culprits := search.dead_ends()):
            return search.kept
        search.drop(culprits)
        search.swap_flows()


class _Search:
    def __init__(self, pattern: Pattern, kept: Mask, targets: Vector | None) -> None:
        self.kept = kept.copy()
        self._pattern = pattern
        self._subgraph = Subgraph(kept)
        self._partial = self._draw_first()  # Rows with entries that are not in the subgraph.
        self._suspects = [np.flatnonzero(kept).astype(np.int32)]  # Every dead end has one.
        self._draws = self._rounds = 0
        self._flows = [Transport(kept, targets)]

    def starved(self) -> Ids:
        """Find the rows that have more to give than their columns can take."""
        while True:
            rows, columns = self._flows[0].maximise(self._subgraph)
            if not len(rows) or not self._partial[rows].any():
                return rows
            if not self._draw(np.concatenate([2 * rows, 2 * columns + 1]), 0):
                return rows

    def dead_ends(self) -> Ids:
        """Find the components that use up columns which other rows need as well."""
        suspects, self._suspects = np.concatenate(self._suspects), []
        while True:
            sinks = find_sinks(self._subgraph, self._flows[0], suspects)
            if not self._partial[sinks.nodes >> 1].any() or not self._draw(*_with_mirrors(sinks)):
                return sinks.dead_rows
            suspects = sinks.nodes >> 1

    def drop(self, culprits: Ids) -> None:
        self.kept[culprits] = False
        partners = self._subgraph.drop(culprits)
        self._suspects.append(partners)
        for flow in self._flows:
            flow.withdraw(culprits, partners)

    def swap_flows(self) -> None:
        """Go back to the flow of the round before, once there have been a few rounds.

        Taking the end off a chain shifts the flow all along it, and taking off the next link
        shifts it back. So two flows, used in turn, each need mending only at the end.
        """
        self._rounds += 1
        if self._rounds == FEW_ROUNDS:
            self._flows.append(deepcopy(self._flows[0]))
        self._flows.reverse()

    def _draw_first(self) -> Mask:
        """Start the subgraph, and return the rows that are not in it whole."""
        labels = _apart(self.kept, self.kept)
        links = self._pattern.count_links(labels)
        quota = max(ENTRIES_PER_ROW, SMALL_SAMPLE // max(1, 2 * int(self.kept.sum())))
        partial = links > 2 * quota
        needs = np.empty_like(labels)
        needs[:, 0], needs[:, 1] = links, links
        needs[partial, 0], needs[~self.kept, 0] = quota, -1
        self._subgraph.add(self._pattern.first_links(needs))
        return partial

    def _draw(self, nodes: Ids, sets: Ids | int) -> bool:
        """Draw entries that lead from a set's rows out of it. Return whether any do."""
        labels = _apart(np.zeros_like(self.kept), self.kept)
        labels.reshape(-1)[nodes] = sets
        labels[~self._partial, 0] = -1
        if labels[:, 0].max() < 0:
            return False
        if not self._draw_links(labels, ENTRIES_PER_ROW):
            return False
        if self._draws == FEW_DRAWS:  # Near entries do not suit this matrix, so add any.
            self._draw_links(_apart(self._partial & self.kept, self.kept), ENTRIES_PER_ROW / 2)
        return True

    def _draw_links(self, labels: Ids, quota: float) -> bool:
        links = self._pattern.count_links(labels)
        if links.any():
            self._draws += 1
            rates = quota / np.maximum(links, quota)
            self._subgraph.add(self._pattern.sample_links(labels, rates, self._draws))
        return bool(links.any())


def _apart(rows: Mask, columns: Mask) -> Ids:
    """Return labels that make a link of every entry in these rows and columns."""
    labels = np.full((len(rows), 2), -1, dtype=np.int32)
    labels[:, 0][rows], labels[:, 1][columns] = 0, labels.size
    return labels


def _with_mirrors(sinks: Sinks) -> tuple[Ids, Ids]:
    """Return the nodes of the sets that must be closed, and the name of each one's set.

    By symmetry, no link comes into a component if none goes out of its mirror image.
    """
    nodes, names = sinks.nodes[~sinks.entered], sinks.names[~sinks.entered]
    return np.concatenate([sinks.nodes, nodes ^ 1]), np.concatenate([sinks.names, names ^ 1])
