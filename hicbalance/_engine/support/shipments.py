"""The table that stores a flow: a shipment for each row and column with a load between them.

Most entries of the matrix carry no load, so only those that do get a line of the table. Each
shipment is in two linked lists, its row's and its column's, which begin at `heads[node]`.
Shipment 0 ends every list, and its load counts the shipments that have been opened.

`unmet[node]` is how much a row still has to ship, or a column to receive.
"""

import numpy as np

from hicbalance._arrays import Ids
from hicbalance._jit import inline, kernel

# These are the table's columns. ENDS holds the xor of the two nodes, so either gives the other.
ENDS = 0
LOAD = 1
# This column continues the row's list, and the one after it continues the column's list.
NEXT = 2


def empty_table(lines: int) -> Ids:
    return np.zeros((lines, 4), dtype=np.int32)


def compacted(heads: Ids, shipments: Ids, spare: int) -> tuple[Ids, Ids]:
    """Copy a table and its heads, without the empty shipments and with room for `spare` more."""
    new_heads = np.zeros_like(heads)
    new_shipments = empty_table(int(np.count_nonzero(shipments[:, LOAD])) + spare + 1)
    _carry_over(heads, shipments, new_heads, new_shipments)
    return new_heads, new_shipments


@inline
def following(shipments: Ids, shipment: int, node: int) -> int:
    """Return the next shipment in a node's list."""
    return shipments[shipment, NEXT + (node & 1)]  # type: ignore[no-any-return]


@inline
def other_end(shipments: Ids, shipment: int, node: int) -> int:
    """Return the node at the other end of one of a node's shipments."""
    return shipments[shipment, ENDS] ^ node  # type: ignore[no-any-return]


@inline
def free_lines(shipments: Ids) -> int:
    """Return how many more shipments can be opened."""
    return len(shipments) - 1 - shipments[0, LOAD]  # type: ignore[no-any-return]


@kernel
def ship(unmet: Ids, heads: Ids, shipments: Ids, a: int, b: int, load: int) -> None:
    """Add to the load between two nodes, and open a shipment if they have none."""
    unmet[a] -= load
    unmet[b] -= load
    # Their shipment would be in both lists, so the search can stop at the end of the shorter.
    of_a = heads[a]
    of_b = heads[b]
    while of_a and of_b:
        for shipment in (of_a, of_b):
            if shipments[shipment, ENDS] == a ^ b:
                shipments[shipment, LOAD] += load
                return
        of_a = following(shipments, of_a, a)
        of_b = following(shipments, of_b, b)
    _open(heads, shipments, a, b, load)


@inline
def _open(heads: Ids, shipments: Ids, a: int, b: int, load: int) -> None:
    """Fill the next free line, and put it at the head of both nodes' lists."""
    shipments[0, LOAD] += 1
    shipment = shipments[0, LOAD]
    shipments[shipment, ENDS] = a ^ b
    shipments[shipment, LOAD] = load
    for node in (a, b):
        shipments[shipment, NEXT + (node & 1)] = heads[node]
        heads[node] = shipment


@inline
def recall(unmet: Ids, shipments: Ids, shipment: int, node: int, load: int) -> None:
    """Take back some of the load of one of a node's shipments."""
    shipments[shipment, LOAD] -= load
    unmet[node] += load
    unmet[other_end(shipments, shipment, node)] += load


@kernel
def withdraw(unmet: Ids, heads: Ids, shipments: Ids, indices: Ids) -> None:
    """Recall all that these rows and columns ship or receive, and leave them nothing to meet."""
    for index in indices:
        for node in range(2 * index, 2 * index + 2):
            shipment = heads[node]
            while shipment:
                recall(unmet, shipments, shipment, node, shipments[shipment, LOAD])
                shipment = following(shipments, shipment, node)
            unmet[node] = 0


@kernel
def _carry_over(old_heads: Ids, old: Ids, heads: Ids, shipments: Ids) -> None:
    for row in range(0, len(heads), 2):
        shipment = old_heads[row]
        while shipment:
            load = old[shipment, LOAD]
            if load:
                _open(heads, shipments, row, other_end(old, shipment, row), load)
            shipment = following(old, shipment, row)
