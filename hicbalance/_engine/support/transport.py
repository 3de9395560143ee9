"""A maximum flow from rows to columns, kept up to date while the graph changes.

Row i has to ship target i, and column i has to receive as much. A row may ship any load to a column
in which it has an entry. With equal targets this is a maximum matching. SciPy's routines would
start afresh after every change of the graph, which on millions of rows costs seconds per round.

The flow grows along alternating paths. An unsatisfied row ships to a column that is full, that
column sends back as much to another of its rows, and so on until a column has room.

Most need can be met nearby, one path at a time. Where that takes long, because many small loads
must go far or through one hub, a wave moves them all together.

Index i is node 2i as a row and node 2i + 1 as a column. `graph.py` has the graph of those nodes,
and `shipments.py` has the table of loads, whose lines are chained in a list for each node.
"""

from fractions import Fraction

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector, as_int64
from hicbalance._engine.support.graph import UNSEEN, Subgraph, across, forget
from hicbalance._engine.support.shipments import (
    LOAD,
    compacted,
    empty_table,
    following,
    free_lines,
    other_end,
    recall,
    ship,
    withdraw,
)
from hicbalance._jit import kernel

# These are the rows of the subgraph's `visits`, which has a column for each visited node.
NODE = 0
PARENT = 1  # The position of the node from which the search came.
VIA = 2  # How the search came: the number of a shipment, or one of the two values below.
CAPACITY = 3  # How much more the node can pass on. Only a wave uses this.
AS_ROOT = 0  # The node is an end of a path.
BY_ENTRY = -1  # The search came by an entry of the matrix.

# Single paths may cost as much as this many sweeps of the graph before a wave is tried.
SWEEPS_BEFORE_WAVE = 2
# A small load is a bottleneck for any path through it, so a wave skips the loads below
# `largest_target >> k`. Successive waves take each of these values of k in turn.
LIGHT_LOAD_HALVINGS = (4, 8, 14, 30)

# Unequal targets are rounded to whole units, of which the largest target has about this many.
LARGEST_TARGET_UNITS = 1 << 30
# A load of this many units is taken for rounding error. So sets whose totals agree to a few units
# are taken as tied.
ROUNDING_UNITS = 16
# Even the smallest target has this many units, so that it stands out from rounding error.
SMALLEST_TARGET_UNITS = 64 * ROUNDING_UNITS
# The ratio of two targets is taken to be the fraction p/q if it is within this distance of p/q.
FRACTION_TOLERANCE = 1e-13


class Transport:
    """A flow in whole units. A load of at most `negligible` units is taken for rounding error."""

    def __init__(self, kept: Mask, targets: Vector | None) -> None:
        amounts = _in_units(kept, targets)
        self.negligible = 0 if targets is None else ROUNDING_UNITS
        self.heads: Ids = np.zeros(2 * len(amounts), dtype=np.int32)
        self.shipments = empty_table(3 * len(amounts) // 2 + 2)
        self._unmet = amounts.repeat(2)
        self._largest_target = int(amounts.max(initial=0))
        # Every index whose row or column is unsatisfied is among these.
        self._waiting = [np.flatnonzero(amounts).astype(np.int32)]

    def maximise(self, subgraph: Subgraph) -> tuple[Ids, Ids]:
        """Ship all that the subgraph allows.

        Return the rows and the columns that alternating paths reach from unsatisfied rows. Those
        rows have entries only in those columns, and more to ship than the columns can take.
        """
        stuck = self._ship_all(subgraph)
        nodes = subgraph.visits[NODE, :stuck]
        by_entry = subgraph.visits[VIA, :stuck] == BY_ENTRY
        unsatisfied = nodes[self._unmet[nodes] > self.negligible]

        # The rounding errors of a whole set gather at its last few members.
        explained_by_rounding = self.negligible * np.count_nonzero(~by_entry)
        if self._unmet[unsatisfied].sum() <= explained_by_rounding:
            self._unmet[unsatisfied] = 0
            nothing = np.zeros(0, dtype=np.int32)
            self._waiting = [nothing]
            return nothing, nothing

        self._waiting = [unsatisfied >> 1]
        is_column = nodes & 1 == 1
        rows = nodes[~by_entry & ~is_column] >> 1
        columns = nodes[by_entry & is_column] >> 1
        return rows, columns

    def withdraw(self, indices: Ids, partners: Ids) -> None:
        """Take back what some indices ship to their partners, and receive from them."""
        withdraw(self._unmet, self.heads, self.shipments, indices)
        self._waiting.append(partners)

    def _ship_all(self, subgraph: Subgraph) -> int:
        """Follow paths, with waves between, until none is left.

        Return the number of stuck nodes, from which no path leads on. They are the first visits.
        """
        waiting = np.concatenate(self._waiting)
        sweep_cost = len(subgraph.position) + 2 * len(subgraph.partners)
        budget = SWEEPS_BEFORE_WAVE * sweep_cost
        waves = 0
        while True:
            stuck, lines_needed = _satisfy(*self._kernel_arguments(subgraph), waiting, budget)
            if stuck >= 0:
                return stuck
            if lines_needed:
                spare = lines_needed + len(self.heads) // 4
                self.heads, self.shipments = compacted(self.heads, self.shipments, spare)
            else:
                halvings = LIGHT_LOAD_HALVINGS[waves % len(LIGHT_LOAD_HALVINGS)]
                light_load = max(self.negligible, self._largest_target >> halvings)
                for side in range(2):
                    _wave(*self._kernel_arguments(subgraph), light_load, side)
                waves += 1
            waiting = np.flatnonzero(self._unmet > self.negligible).astype(np.int32) >> 1

    def _kernel_arguments(
        self, subgraph: Subgraph
    ) -> tuple[Indices, Ids, Ids, Ids, Ids, Ids, Ids, int]:
        """Return the arguments with which `_satisfy` and `_wave` both begin."""
        return (
            subgraph.starts,
            subgraph.partners,
            subgraph.position,
            subgraph.visits,
            self._unmet,
            self.heads,
            self.shipments,
            self.negligible,
        )


def _in_units(kept: Mask, targets: Vector | None) -> Ids:
    """Return the targets as whole numbers, with 0 for the indices that are not kept."""
    amounts = kept.astype(np.int32)
    if targets is not None:
        shares = targets[kept] / targets[kept].max(initial=1e-300)
        units = LARGEST_TARGET_UNITS - LARGEST_TARGET_UNITS % _common_denominator(shares)
        amounts[kept] = np.maximum(np.rint(shares * units), SMALLEST_TARGET_UNITS)
    return amounts


def _common_denominator(shares: Vector) -> int:
    """Find a small common denominator, or return 1.

    Copy numbers and counts have one. If they were rounded without it, thousands of them would err
    the same way, by more than `ROUNDING_UNITS` in all.
    """
    largest = LARGEST_TARGET_UNITS // SMALLEST_TARGET_UNITS
    denominator = 1
    while True:
        scaled = shares * denominator
        is_whole = np.abs(scaled - np.rint(scaled)) <= FRACTION_TOLERANCE * denominator
        if is_whole.all():
            return denominator
        fraction = Fraction(scaled[np.argmin(is_whole)])
        factor = fraction.limit_denominator(largest // denominator).denominator
        if factor == 1:
            return 1
        denominator *= factor


@kernel
def _satisfy(
    starts: Indices,
    partners: Ids,
    position: Ids,
    visits: Ids,
    unmet: Ids,
    heads: Ids,
    shipments: Ids,
    negligible: int,
    waiting: Ids,
    budget: int,
) -> tuple[int, int]:
    """Satisfy each waiting index in turn, its row and its column together.

    If all rows went first, the last of them would search the whole graph for an unsatisfied
    column. The nodes that a failed search has met are stuck: no later path can cross them, so
    they stay at the start of the visits.

    Return the number of stuck nodes, or −1 if the budget of work or the table of shipments ran
    out. Also return how many free lines that table would have needed, or 0 if it had enough.
    """
    stuck = as_int64(0)
    lines_needed = as_int64(0)
    for index in waiting:
        while budget >= 0 and not lines_needed:
            # First ship directly to partners that have room.
            for root in range(2 * index, 2 * index + 2):
                if unmet[root] > negligible and position[root] == UNSEEN:
                    for edge in range(starts[index], starts[index + 1]):
                        other = across(root, partners[edge])
                        if unmet[other] and unmet[root] and free_lines(shipments):
                            load = as_int64(min(unmet[root], unmet[other]))
                            ship(unmet, heads, shipments, root, other, load)

            # Then search for a path from the row, the column or both, if they are still in need.
            visited = stuck
            for root in range(2 * index, 2 * index + 2):
                if unmet[root] > negligible and position[root] == UNSEEN:
                    position[root] = visited
                    visits[NODE, visited] = root
                    visits[VIA, visited] = AS_ROOT
                    visited += 1
                    budget -= starts[index + 1] - starts[index]
            if visited == stuck:
                break
            near, far, visited, work = _search(
                starts,
                partners,
                position,
                visits,
                unmet,
                heads,
                shipments,
                negligible,
                stuck,
                visited,
            )
            if near < 0:
                stuck = visited
                break
            budget -= work
            forget(position, visits[NODE, stuck:visited])
            lines_needed = _augment(visits, unmet, heads, shipments, near, far)
    forget(position, visits[NODE, :stuck])
    if budget < 0 or lines_needed:
        return -1, lines_needed
    return stuck, lines_needed


@kernel
def _search(
    starts: Indices,
    partners: Ids,
    position: Ids,
    visits: Ids,
    wanted: Ids,
    heads: Ids,
    shipments: Ids,
    negligible: int,
    stuck: int,
    visited: int,
) -> tuple[int, int, int, int]:
    """Grow breadth-first trees of alternating paths until they meet, or find a wanted node.

    The roots are the visits from `stuck` up to `visited`. If `wanted` is empty, no node is wanted.

    Return the positions of the two nodes whose entry completes a path, or −1 twice if there is
    none. Also return the new number of visits, and the number of links that were looked at.
    """
    work = 0
    for at in range(stuck, len(position)):
        if at == visited:
            break
        if visits[VIA, at] == BY_ENTRY:
            continue  # Its shipments were followed when it was met.
        node = visits[NODE, at]
        index = node >> 1
        for edge in range(starts[index], starts[index + 1]):
            other = across(node, partners[edge])
            work += 1
            if position[other] >= stuck and visits[VIA, position[other]] != BY_ENTRY:
                return at, position[other], visited, work  # The two trees have met.
            if position[other] != UNSEEN:
                continue
            position[other] = visited
            visits[NODE, visited] = other
            visits[PARENT, visited] = at
            if len(wanted) and wanted[other]:
                visits[VIA, visited] = AS_ROOT
                return at, visited, visited + 1, work
            visits[VIA, visited] = BY_ENTRY
            visited += 1

            # This node is full, but any node that it ships with could turn elsewhere instead.
            shipment = heads[other]
            while shipment:
                rival = other_end(shipments, shipment, other)
                if shipments[shipment, LOAD] > negligible and position[rival] == UNSEEN:
                    position[rival] = visited
                    visits[NODE, visited] = rival
                    visits[PARENT, visited] = position[other]
                    visits[VIA, visited] = shipment
                    visited += 1
                shipment = following(shipments, shipment, other)
                work += 1
    return -1, -1, visited, work


@kernel
def _augment(visits: Ids, unmet: Ids, heads: Ids, shipments: Ids, near: int, far: int) -> int:
    """Ship as much as possible along the path that joins the roots of the visits `near` and `far`.

    Return 0. If the table may be too full, ship nothing and return the free lines that it needs.
    """
    load = as_int64(1 << 31)
    new_shipments = 1
    for at in (near, far):
        while visits[VIA, at] != AS_ROOT:
            load = min(load, shipments[visits[VIA, at], LOAD])
            new_shipments += 1
            at = visits[PARENT, visits[PARENT, at]]
        load = min(load, unmet[visits[NODE, at]])
    if new_shipments > free_lines(shipments):
        return new_shipments

    for at in (near, far):
        while visits[VIA, at] != AS_ROOT:
            recall(unmet, shipments, visits[VIA, at], visits[NODE, at], load)
            parent = visits[PARENT, at]
            at = visits[PARENT, parent]
            ship(
                unmet,
                heads,
                shipments,
                as_int64(visits[NODE, at]),
                as_int64(visits[NODE, parent]),
                load,
            )
    ship(unmet, heads, shipments, as_int64(visits[NODE, near]), as_int64(visits[NODE, far]), load)
    return 0


@kernel
def _wave(
    starts: Indices,
    partners: Ids,
    position: Ids,
    visits: Ids,
    unmet: Ids,
    heads: Ids,
    shipments: Ids,
    negligible: int,
    light_load: int,
    side: int,
) -> None:
    """Move the columns' need towards the unsatisfied rows, or on side 1 the other way round.

    One search from all unsatisfied rows orders the nodes by distance. Then, from the farthest
    inwards, a column draws on nearer rows, and these in turn recall as much from nearer columns.
    """
    start = as_int64(0)
    visited = as_int64(0)
    for root in range(side, len(unmet), 2):
        if unmet[root] > negligible:
            position[root] = visited
            visits[NODE, visited] = root
            visits[VIA, visited] = AS_ROOT
            visited += 1
    none_wanted = unmet[:0]
    _, _, visited, _ = _search(
        starts,
        partners,
        position,
        visits,
        none_wanted,
        heads,
        shipments,
        light_load,
        start,
        visited,
    )

    # A row can give what it has not shipped yet, and what it could recall from nearer columns.
    for at in range(visited):
        node = visits[NODE, at]
        visits[CAPACITY, at] = unmet[node]
        shipment = heads[node]
        while shipment:
            if 0 <= position[other_end(shipments, shipment, node)] < at:
                visits[CAPACITY, at] += shipments[shipment, LOAD]
            shipment = following(shipments, shipment, node)

    for at in range(visited - 1, -1, -1):
        node = as_int64(visits[NODE, at])
        # A column in need draws on nearer rows.
        if visits[VIA, at] == BY_ENTRY and unmet[node]:
            index = node >> 1
            for edge in range(starts[index], starts[index + 1]):
                other = across(node, partners[edge])
                if 0 <= position[other] < at and free_lines(shipments):
                    load = as_int64(min(unmet[node], visits[CAPACITY, position[other]]))
                    if load:
                        ship(unmet, heads, shipments, node, other, load)
                        visits[CAPACITY, position[other]] -= load
        # A row that has given more than it had recalls the excess from nearer columns.
        shipment = heads[node]
        while unmet[node] < 0:
            if 0 <= position[other_end(shipments, shipment, node)] < at:
                excess = min(-unmet[node], shipments[shipment, LOAD])
                recall(unmet, shipments, shipment, node, excess)
            shipment = following(shipments, shipment, node)
    forget(position, visits[NODE, :visited])
