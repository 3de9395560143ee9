"""A table of the loads that rows ship to columns.

Each shipment is in two linked lists, its row's and its column's, which begin at `first[node]`.
Shipment 0 ends every list, and its load counts the shipments opened so far.
"""

import numpy as np

from hicbalance._arrays import Ids
from hicbalance._jit import inline, kernel

# ENDS is the xor of the two nodes. NEXT and the column after it continue their lists.
ENDS, LOAD, NEXT = 0, 1, 2


def renewed(first: Ids, shipments: Ids, spare: int) -> tuple[Ids, Ids]:
    """Copy a table without its empty shipments, and with room for `spare` new ones."""
    size = np.count_nonzero(shipments[:, LOAD]) + spare + 1
    fresh = np.zeros_like(first), np.zeros((size, 4), dtype=np.int32)
    _carry_over(first, shipments, *fresh)
    return fresh


@inline
def following(shipments: Ids, shipment: int, node: int) -> int:
    """Return the next shipment in a node's list."""
    return shipments[shipment, NEXT + (node & 1)]  # type: ignore[no-any-return]


@inline
def room(shipments: Ids) -> int:
    return len(shipments) - 1 - shipments[0, LOAD]  # type: ignore[no-any-return]


@kernel
def ship(unmet: Ids, first: Ids, shipments: Ids, a: int, b: int, load: int) -> None:
    """Add to the load between two nodes. The shorter of their lists tells if there is one."""
    unmet[a] -= load
    unmet[b] -= load
    ours, theirs = first[a], first[b]
    while ours and theirs:
        for shipment in (ours, theirs):
            if shipments[shipment, ENDS] == a ^ b:
                shipments[shipment, LOAD] += load
                return
        ours, theirs = following(shipments, ours, a), following(shipments, theirs, b)
    _open(first, shipments, a, b, load)


@inline
def _open(first: Ids, shipments: Ids, a: int, b: int, load: int) -> None:
    shipments[0, LOAD] += 1
    shipment = shipments[0, LOAD]
    shipments[shipment, ENDS], shipments[shipment, LOAD] = a ^ b, load
    for node in (a, b):
        shipments[shipment, NEXT + (node & 1)], first[node] = first[node], shipment


@inline
def recall(unmet: Ids, shipments: Ids, shipment: int, node: int, load: int) -> None:
    """Take from the load of one of a node's shipments."""
    shipments[shipment, LOAD] -= load
    unmet[node] += load
    unmet[shipments[shipment, ENDS] ^ node] += load


@kernel
def withdraw(unmet: Ids, first: Ids, shipments: Ids, indices: Ids) -> None:
    """Recall all that these rows and columns ship or receive, and leave them nothing to meet."""
    for index in indices:
        for node in range(2 * index, 2 * index + 2):
            shipment = first[node]
            while shipment:
                recall(unmet, shipments, shipment, node, shipments[shipment, LOAD])
                shipment = following(shipments, shipment, node)
            unmet[node] = 0


@kernel
def _carry_over(old_first: Ids, old: Ids, first: Ids, shipments: Ids) -> None:
    for row in range(0, len(first), 2):
        shipment = old_first[row]
        while shipment:
            if old[shipment, LOAD]:
                _open(first, shipments, row, old[shipment, ENDS] ^ row, old[shipment, LOAD])
            shipment = following(old, shipment, row)
