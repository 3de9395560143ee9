"""Finding the sinks of a flow's residual graph: the strong components that no link leaves.

In the residual graph a row leads to each of its columns, and a column to the rows that ship to it.
The rows of a sink use up its columns entirely. If a link enters it, then another row has an entry
in those columns, and no flow can use that entry. Such a sink is a dead end: the weights would have
to run away to bring the entry to zero.

A component that holds an index both as a row and as a column is its own mirror image. If no link
leaves it, none enters either. So it is no dead end, and a search can stop at the first such index.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, as_int64
from hicbalance._engine.support.graph import DROPPED, UNSEEN, Subgraph, across, forget
from hicbalance._engine.support.shipments import LOAD, following, other_end
from hicbalance._engine.support.transport import Transport
from hicbalance._jit import kernel


class Sinks(NamedTuple):
    """The nodes of some sinks. The other arrays have one entry per node."""

    nodes: Ids
    labels: Ids  # One node of its sink, which stands for that sink.
    entered: Mask  # Whether a link enters its sink.

    @property
    def dead_rows(self) -> Ids:
        """The indices whose rows lie in dead ends."""
        is_row = self.nodes & 1 == 0
        rows: Ids = self.nodes[self.entered & is_row] >> 1
        return rows


def find_sinks(subgraph: Subgraph, flow: Transport, rows: Ids) -> Sinks:
    """Find every sink that holds one of `rows` and is not its own mirror, and perhaps others."""
    nodes, labels, entered = _find(
        subgraph.starts,
        subgraph.partners,
        subgraph.position,
        subgraph.visits,
        flow.heads,
        flow.shipments,
        flow.negligible,
        rows,
    )
    return Sinks(nodes, labels, entered > 0)


@kernel
def _find(
    starts: Indices,
    partners: Ids,
    position: Ids,
    visits: Ids,
    heads: Ids,
    shipments: Ids,
    negligible: int,
    rows: Ids,
) -> Ids:
    """Search from each row in turn, and return the fields of `Sinks` as the rows of one array."""
    nodes = visits[0]
    spans = [(0, 0)]  # Each sink is a span of the visits. This empty one tells Numba the type.
    visited = as_int64(0)
    total = as_int64(0)
    for row in rows:
        if position[2 * row] == UNSEEN:
            start, visited = _descend(
                starts, partners, position, visits, heads, shipments, negligible, 2 * row, visited
            )
            if start < visited:
                spans.append((start, visited))
                total += visited - start

    found = np.empty((3, total), np.int32)
    for start, end in spans:
        # A link enters the sink if one of its columns has a row outside it.
        entered = False
        for at in range(start, end):
            node = nodes[at]
            index = node >> 1
            for edge in range(starts[index], starts[index + 1]):
                if entered or not node & 1:
                    break
                row_position = position[across(node, partners[edge])]
                entered = row_position != DROPPED and not start <= row_position < end
        for at in range(start, end):
            total -= 1
            found[0, total] = nodes[at]
            found[1, total] = nodes[start]
            found[2, total] = entered
    forget(position, nodes[:visited])
    return found


@kernel
def _descend(
    starts: Indices,
    partners: Ids,
    position: Ids,
    visits: Ids,
    heads: Ids,
    shipments: Ids,
    negligible: int,
    node: int,
    earlier: int,
) -> tuple[int, int]:
    """Run Gabow's depth-first search from a node, but only as far as the first strong component.

    That component is a sink. All else that the search has met leads there, and so lies in no sink.
    Nor does any of it if the search reaches one of the `earlier` visits, made by other searches.

    Return the sink's span among the visits. It may be empty, and its end is the number of visits.
    """
    nodes = visits[0]
    path = visits[1]  # The nodes from the start to the current one.
    cursors = visits[2]  # How far each node on the path has got through its links.
    group_starts = visits[3]  # Where each run of visits that are known to share a cycle begins.
    visited = earlier
    depth = 0
    groups = 0
    while True:
        # `node` is the one to enter next, or −1 after a step back.
        is_new = node >= 0
        if is_new:
            position[node] = visited
            nodes[visited] = node
            path[depth] = node
            group_starts[groups] = visited
            cursors[depth] = heads[node] if node & 1 else 0
            visited += 1
            depth += 1
            groups += 1

        # Look for an unseen successor, and note the earliest visit that a link leads back to.
        current = path[depth - 1]
        node = -1
        lowest = visited
        if current & 1:
            while cursors[depth - 1] and node < 0:
                shipment = cursors[depth - 1]
                cursors[depth - 1] = following(shipments, shipment, current)
                if shipments[shipment, LOAD] > negligible:
                    row = other_end(shipments, shipment, current)
                    if position[row] == UNSEEN:
                        node = row
                    else:
                        lowest = min(lowest, position[row])
        else:
            # A new row looks at all its columns before it follows one, which ends most searches.
            first_edge = starts[current >> 1]
            for edge in range(first_edge + cursors[depth - 1], starts[(current >> 1) + 1]):
                column = across(current, partners[edge])
                if position[column] >= 0:
                    lowest = min(lowest, position[column])
                elif position[column] == UNSEEN and node < 0:
                    node = column
                    cursors[depth - 1] = edge - first_edge
                if lowest < earlier or (node >= 0 and not is_new):
                    break

        if lowest < earlier:
            return visited, visited
        while group_starts[groups - 1] > lowest:
            groups -= 1  # A link back closes a cycle, which merges the groups along it.
        if position[current ^ 1] >= group_starts[groups - 1]:
            return visited, visited  # The component is its own mirror image.
        if node < 0:
            if group_starts[groups - 1] == position[current]:
                return position[current], visited
            depth -= 1
