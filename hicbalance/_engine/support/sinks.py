"""The strong components that no link leaves, in the residual graph of a flow.

A row leads to each of its columns, and a column to the rows that ship to it. A component
that holds an index both as a row and as a column is its own mirror image. If no link leaves
it, none enters either, so it is of no interest, and a search can stop at the first such index.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, wide
from hicbalance._engine.support.graph import GONE, UNSEEN, Subgraph, across, forget
from hicbalance._engine.support.shipments import ENDS, LOAD, following
from hicbalance._engine.support.transport import Transport
from hicbalance._jit import kernel


class Sinks(NamedTuple):
    """The components' nodes, and for each: a node that names its component, and if links enter."""

    nodes: Ids
    names: Ids
    entered: Mask

    @property
    def dead_rows(self) -> Ids:
        rows: Ids = self.nodes[self.entered & (self.nodes & 1 == 0)] >> 1
        return rows


def find_sinks(subgraph: Subgraph, flow: Transport, rows: Ids) -> Sinks:
    """Find every such component that holds one of `rows`, and perhaps others."""
    found = _find(
        subgraph.starts, subgraph.partners, subgraph.place, subgraph.trail,
        flow.first, flow.shipments, flow.crumb, rows,
    )  # fmt: skip
    return Sinks(found[0], found[1], found[2] > 0)


@kernel
def _find(
    starts: Indices, partners: Ids, place: Ids, trail: Ids,
    first: Ids, shipments: Ids, crumb: int, rows: Ids,
) -> Ids:  # fmt: skip
    nodes, spans = trail[0], [(0, 0)]
    length = total = wide(0)
    for row in rows:
        if place[2 * row] == UNSEEN:
            start, length = _descend(
                starts, partners, place, trail, first, shipments, crumb, 2 * row, length
            )
            if start < length:
                spans.append((start, length))
                total += length - start
    found = np.empty((3, total), np.int32)
    for start, end in spans:
        entered = False
        for at in range(start, end):
            node = nodes[at]
            for edge in range(starts[node >> 1], starts[(node >> 1) + 1]):
                if entered or not node & 1:
                    break
                rival = place[across(node, partners[edge])]
                entered = rival != GONE and not start <= rival < end
        for at in range(start, end):
            total -= 1
            found[0, total], found[1, total], found[2, total] = nodes[at], nodes[start], entered
    forget(place, nodes[:length])
    return found


@kernel
def _descend(
    starts: Indices, partners: Ids, place: Ids, trail: Ids,
    first: Ids, shipments: Ids, crumb: int, node: int, base: int,
) -> tuple[int, int]:  # fmt: skip
    """Search depth first, as Gabow does, but only as far as the first strong component.

    All else that the search has met leads there, and so lies in no sink. Nor does it if it
    leads to a node of an earlier search, before `base`. Return the sink's span on the trail,
    which ends the trail and may be empty.
    """
    nodes, path, cursors, bounds = trail[0], trail[1], trail[2], trail[3]
    length, depth, groups = base, 0, 0
    while True:
        if node >= 0:
            place[node], nodes[length] = length, node
            path[depth], bounds[groups] = node, length
            cursors[depth] = first[node] if node & 1 else 0
            length, depth, groups = length + 1, depth + 1, groups + 1
        top, fresh, node, lowest = path[depth - 1], node >= 0, -1, length
        if top & 1:
            while cursors[depth - 1] and node < 0:
                shipment = cursors[depth - 1]
                cursors[depth - 1] = following(shipments, shipment, top)
                if shipments[shipment, LOAD] > crumb:
                    head = shipments[shipment, ENDS] ^ top
                    if place[head] == UNSEEN:
                        node = head
                    else:
                        lowest = min(lowest, place[head])
        else:
            # A new row looks at all its columns before it follows one, which ends most searches.
            for edge in range(starts[top >> 1] + cursors[depth - 1], starts[(top >> 1) + 1]):
                head = across(top, partners[edge])
                if place[head] >= 0:
                    lowest = min(lowest, place[head])
                elif place[head] == UNSEEN and node < 0:
                    node, cursors[depth - 1] = head, edge - starts[top >> 1]
                if lowest < base or (node >= 0 and not fresh):
                    break
        if lowest < base:
            return length, length
        while bounds[groups - 1] > lowest:
            groups -= 1
        if place[top ^ 1] >= bounds[groups - 1]:
            return length, length
        if node < 0:
            if bounds[groups - 1] == place[top]:
                return place[top], length
            depth -= 1
