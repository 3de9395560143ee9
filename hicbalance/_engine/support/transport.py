"""Maximum flow from rows to columns, kept up to date while the graph changes.

Row i and column i each handle target i. With equal targets this is a maximum matching.
SciPy's routines would start afresh after every change, which on millions of rows costs
seconds a round.

Most need can be met nearby, one alternating path at a time. Where that takes long, because
many small loads must go far or through one hub, a wave moves them all together.
"""

from fractions import Fraction

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector, wide
from hicbalance._engine.support.graph import UNSEEN, Subgraph, across, forget
from hicbalance._engine.support.shipments import (
    ENDS,
    LOAD,
    following,
    recall,
    renewed,
    room,
    ship,
    withdraw,
)
from hicbalance._jit import kernel

# Rows of the trail: a node, where the one before it is, and the shipment between them.
NODE, PARENT, WAY, NOTE = range(4)
# Other ways to meet a node: as the end of a path, or by an entry of the matrix.
ROOT, ENTRY = 0, -1
PATIENCE = 2  # Sweeps of the graph that paths may cost before a wave.
SHIFTS = 4, 8, 14, 30
# Unequal targets are counted in units of about 2⁻³⁰ of the largest, and sets whose totals
# agree to a few units are taken as tied.
UNITS = 1 << 30
CRUMB = 16
LEAST = 64 * CRUMB


class Transport:
    """A flow in whole units. A load of at most `crumb` units is taken for rounding error."""

    def __init__(self, kept: Mask, targets: Vector | None) -> None:
        amounts, self.crumb = _in_units(kept, targets)
        self.first: Ids = np.zeros(2 * len(amounts), dtype=np.int32)
        self.shipments: Ids = np.zeros((3 * len(amounts) // 2 + 2, 4), dtype=np.int32)
        self._unmet, self._largest = amounts.repeat(2), int(amounts.max(initial=0))
        # Every index whose row or column is unsatisfied is among these.
        self._waiting = [np.flatnonzero(amounts).astype(np.int32)]

    def maximise(self, subgraph: Subgraph) -> tuple[Ids, Ids]:
        """Ship all that the subgraph allows.

        Return the rows and the columns that alternating paths reach from unsatisfied rows.
        """
        waiting = np.concatenate(self._waiting)
        budget = PATIENCE * (len(subgraph.place) + 2 * len(subgraph.partners))
        waves = 0
        while True:
            stuck, lacking = _satisfy(*self._state(subgraph), waiting, budget)
            if stuck >= 0:
                break
            if lacking:
                spare = lacking + len(self.first) // 4
                self.first, self.shipments = renewed(self.first, self.shipments, spare)
            else:
                # A short cut by light shipments would hold a wave up, so most waves shun them.
                light = max(self.crumb, self._largest >> SHIFTS[waves % len(SHIFTS)])
                waves += 1
                for side in range(2):
                    _wave(*self._state(subgraph), light, side)
            waiting = np.flatnonzero(self._unmet > self.crumb).astype(np.int32) >> 1
        nodes, entered = subgraph.trail[NODE, :stuck], subgraph.trail[WAY, :stuck] == ENTRY
        short, is_column = nodes[self._unmet[nodes] > self.crumb], nodes & 1 == 1
        # The rounding errors of a whole set gather at its last few members.
        if self._unmet[short].sum() <= self.crumb * np.count_nonzero(~entered):
            self._unmet[short], self._waiting = 0, [waiting[:0]]
            return waiting[:0], waiting[:0]
        self._waiting = [short >> 1]
        return nodes[~entered & ~is_column] >> 1, nodes[entered & is_column] >> 1

    def withdraw(self, indices: Ids, partners: Ids) -> None:
        """Take back what some indices ship to their partners, and receive from them."""
        withdraw(self._unmet, self.first, self.shipments, indices)
        self._waiting.append(partners)

    def _state(self, subgraph: Subgraph) -> tuple[Indices, Ids, Ids, Ids, Ids, Ids, Ids, int]:
        arrays = subgraph.starts, subgraph.partners, subgraph.place, subgraph.trail
        return *arrays, self._unmet, self.first, self.shipments, self.crumb


def _in_units(kept: Mask, targets: Vector | None) -> tuple[Ids, int]:
    """Return the targets as whole numbers, and the largest load that is only rounding error."""
    amounts = kept.astype(np.int32)
    if targets is None:
        return amounts, 0
    shares = targets[kept] / targets[kept].max(initial=1e-300)
    units = UNITS - UNITS % _denominator(shares)
    amounts[kept] = np.maximum(np.rint(shares * units), LEAST)
    return amounts, CRUMB


def _denominator(shares: Vector) -> int:
    """Find a small common denominator, or return 1.

    Copy numbers and counts have one. Rounded without it, thousands of them would err the same
    way, by more than a crumb in all.
    """
    common, most = 1, UNITS // LEAST
    while True:
        scaled = shares * common
        uneven = scaled[np.abs(scaled - np.rint(scaled)) > 1e-13 * common]
        if not len(uneven):
            return common
        factor = Fraction(uneven[0]).limit_denominator(most // common).denominator
        if factor == 1:
            return 1
        common *= factor


@kernel
def _satisfy(
    starts: Indices, partners: Ids, place: Ids, trail: Ids,
    unmet: Ids, first: Ids, shipments: Ids, crumb: int, waiting: Ids, budget: int,
) -> tuple[int, int]:  # fmt: skip
    """Satisfy each waiting index in turn, its row and its column together.

    That leaves no unsatisfied column far behind, for the last rows to search the whole graph
    for. What a failed search has met stays on the trail, since no later path can cross it.
    Return that trail's length, or −1 if the budget or the table ran out, and the room lacking.
    """
    stuck = lacking = wide(0)
    for index in waiting:
        while budget >= 0 and not lacking:
            length = stuck
            for root in range(2 * index, 2 * index + 2):
                if unmet[root] > crumb and place[root] == UNSEEN:
                    for edge in range(starts[index], starts[index + 1]):
                        other = across(root, partners[edge])
                        if unmet[other] and unmet[root] and room(shipments):
                            load = wide(min(unmet[root], unmet[other]))
                            ship(unmet, first, shipments, root, other, load)
            for root in range(2 * index, 2 * index + 2):
                if unmet[root] > crumb and place[root] == UNSEEN:
                    place[root], trail[NODE, length], trail[WAY, length] = length, root, ROOT
                    budget -= starts[index + 1] - starts[index]
                    length += 1
            if length == stuck:
                break
            near, far, length, work = _search(
                starts, partners, place, trail, unmet, first, shipments, crumb, stuck, length
            )
            if near < 0:
                stuck = length
                break
            budget -= work
            forget(place, trail[NODE, stuck:length])
            lacking = _augment(trail, unmet, first, shipments, near, far)
    forget(place, trail[NODE, :stuck])
    return -1 if budget < 0 or lacking else stuck, lacking


@kernel
def _search(
    starts: Indices, partners: Ids, place: Ids, trail: Ids,
    wanted: Ids, first: Ids, shipments: Ids, crumb: int, stuck: int, length: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Grow breadth-first trees of alternating paths until they meet, or find a wanted node.

    Return the places of the two nodes to join, or −1, the trail's length, and the work done.
    """
    work = 0
    for at in range(stuck, len(place)):
        if at == length:
            break
        if trail[WAY, at] == ENTRY:
            continue
        node = trail[NODE, at]
        for edge in range(starts[node >> 1], starts[(node >> 1) + 1]):
            other, work = across(node, partners[edge]), work + 1
            if place[other] >= stuck and trail[WAY, place[other]] != ENTRY:
                return at, place[other], length, work
            if place[other] != UNSEEN:
                continue
            place[other], trail[NODE, length], trail[PARENT, length] = length, other, at
            if len(wanted) and wanted[other]:
                trail[WAY, length] = ROOT
                return at, length, length + 1, work
            trail[WAY, length], shipment = ENTRY, first[other]
            length += 1
            while shipment:
                rival = shipments[shipment, ENDS] ^ other
                if shipments[shipment, LOAD] > crumb and place[rival] == UNSEEN:
                    place[rival], trail[NODE, length] = length, rival
                    trail[PARENT, length], trail[WAY, length] = place[other], shipment
                    length += 1
                shipment, work = following(shipments, shipment, other), work + 1
    return -1, -1, length, work


@kernel
def _augment(trail: Ids, unmet: Ids, first: Ids, shipments: Ids, near: int, far: int) -> int:
    """Ship along the paths from two places to their roots, or return the room that takes."""
    load, hops = 1 << 31, 1
    for at in (near, far):
        while trail[WAY, at] != ROOT:
            load, hops = min(load, shipments[trail[WAY, at], LOAD]), hops + 1
            at = trail[PARENT, trail[PARENT, at]]
        load = min(load, unmet[trail[NODE, at]])
    if hops > room(shipments):
        return hops
    for at in (near, far):
        while trail[WAY, at] != ROOT:
            recall(unmet, shipments, trail[WAY, at], trail[NODE, at], load)
            via = trail[PARENT, at]
            at = trail[PARENT, via]
            ship(unmet, first, shipments, wide(trail[NODE, at]), wide(trail[NODE, via]), load)
    ship(unmet, first, shipments, wide(trail[NODE, near]), wide(trail[NODE, far]), load)
    return 0


@kernel
def _wave(
    starts: Indices, partners: Ids, place: Ids, trail: Ids,
    unmet: Ids, first: Ids, shipments: Ids, crumb: int, light: int, side: int,
) -> None:  # fmt: skip
    """Move the columns' need towards the unsatisfied rows, or on side 1 the other way round.

    From the farthest inwards, a column draws on nearer rows, and these in turn recall as much
    from nearer columns. A row's note is how much more it can give in that way.
    """
    start = length = wide(0)
    for root in range(side, len(unmet), 2):
        if unmet[root] > crumb:
            place[root], trail[NODE, length], trail[WAY, length] = length, root, ROOT
            length += 1
    length = _search(
        starts, partners, place, trail, unmet[:0], first, shipments, light, start, length
    )[2]
    for at in range(length):
        node = trail[NODE, at]
        trail[NOTE, at], shipment = unmet[node], first[node]
        while shipment:
            if 0 <= place[shipments[shipment, ENDS] ^ node] < at:
                trail[NOTE, at] += shipments[shipment, LOAD]
            shipment = following(shipments, shipment, node)
    for at in range(length - 1, -1, -1):
        node = wide(trail[NODE, at])
        if trail[WAY, at] == ENTRY and unmet[node]:
            for edge in range(starts[node >> 1], starts[(node >> 1) + 1]):
                other = across(node, partners[edge])
                if 0 <= place[other] < at and room(shipments):
                    load = wide(min(unmet[node], trail[NOTE, place[other]]))
                    if load:
                        ship(unmet, first, shipments, node, other, load)
                        trail[NOTE, place[other]] -= load
        shipment = first[node]
        while unmet[node] < 0:
            if 0 <= place[shipments[shipment, ENDS] ^ node] < at:
                recall(
                    unmet, shipments, shipment, node, min(-unmet[node], shipments[shipment, LOAD])
                )
            shipment = following(shipments, shipment, node)
    forget(place, trail[NODE, :length])
