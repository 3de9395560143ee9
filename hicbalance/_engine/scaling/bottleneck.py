"""Whether a matrix has an exact scaling, and which rows, columns or entries prevent it.

Think of each row as shipping its target to the columns in which it has entries. A scaling exists if
and only if some such flow meets every target and uses every entry. One maximum flow settles both:

- If it leaves a target unmet, some rows ask more than their columns can take, or the reverse.
- An entry that it leaves unused can be used by another flow if it lies on a cycle of the residual
  graph. In that graph a row leads to each of its columns, and a column to the rows that ship to it.

The graph's nodes are the rows, followed by the columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._engine.scaling.entries import (
    MAX_TARGET_MISMATCH,
    Margin,
    cells_to_scale,
    spell_index,
)
from hicbalance._engine.scaling.passes import sort_into_groups
from hicbalance._errors import ConvergenceError, some
from hicbalance._jit import kernel

# A flow, or an unmet need, below this share of a target is only what rounding leaves behind.
NEGLIGIBLE_SHARE = 1e-10
# A message names this many rows, columns or entries, and counts the rest.
MAX_NAMED_FAULTS = 6


class _Shortage(NamedTuple):
    """Rows that ask more than their columns can take, or the reverse."""

    size: int  # The number of rows and columns involved.
    description: str


def require_scalable(rows: Margin, columns: Margin) -> Indices:
    """Raise unless the matrix has an exact scaling. Return the connected component of each node."""
    entries = rows.entries
    height, width = entries.shape
    nodes = height + width
    targets = np.concatenate([rows.targets, columns.targets])
    if entries.coords is None and entries.values.all() and targets.all():
        return np.zeros(nodes, np.int64)  # A positive matrix can be scaled to any targets.

    row_of, column_of = cells_to_scale([rows, columns])[0]
    tails = row_of.astype(np.int64)
    heads = column_of.astype(np.int64) + height
    amounts = targets
    if np.ptp(rows.targets) == 0 and np.ptp(columns.targets) == 0:
        # Equal targets are replaced by whole numbers in the same ratio, which do not round.
        amounts = np.repeat([float(width), float(height)], [height, width])
    unmet = amounts.copy()
    arcs, starts = sort_into_groups(np.concatenate([tails, heads]), nodes)
    flow = _maximum_flow(np.concatenate([heads, tails]), arcs, starts, height, unmet)

    is_used = flow > NEGLIGIBLE_SHARE * np.minimum(amounts[tails], amounts[heads])
    is_short = unmet > NEGLIGIBLE_SHARE * amounts
    if is_short.any():
        unmet[~is_short] = 0
        _require_no_shortage(_residual_graph(tails, heads, is_used, nodes), targets, unmet, height)
        # What is still short has a target so small that rounding left it nothing.
        is_used |= is_short[tails] | is_short[heads]

    graph = _residual_graph(tails, heads, is_used, nodes)
    _, components = csgraph.connected_components(graph, connection="strong")
    unusable = np.flatnonzero(components[tails] != components[heads])
    if len(unusable):

        def name_entry(k: int) -> str:
            return entries.name + spell_index((row_of[k], column_of[k]))

        raise ConvergenceError(
            f"{entries.name} has no exact scaling: the sums can be met only with zero at "
            f"{some(unusable, MAX_NAMED_FAULTS, name_entry)}. Set those entries to zero, or "
            "change the targets."
        )
    return np.asarray(components, np.int64)


def _residual_graph(tails: Indices, heads: Indices, is_used: Mask, nodes: int) -> sparse.csr_array:
    """Link each entry's row to its column, and the column back to the row if the entry is used."""
    sources = np.concatenate([tails, heads[is_used]])
    destinations = np.concatenate([heads, tails[is_used]])
    links = np.ones(len(sources), bool)
    return sparse.csr_array((links, (sources, destinations)), shape=(nodes, nodes))


def _require_no_shortage(
    graph: sparse.csr_array, targets: Vector, unmet: Vector, height: int
) -> None:
    """Raise if some rows, or some columns, ask too much. If both do, name the smaller set."""
    candidates = [
        _find_shortage(graph, targets, unmet, height, of_rows=True),
        _find_shortage(graph.T, targets, unmet, height, of_rows=False),
    ]
    shortages = [shortage for shortage in candidates if shortage is not None]
    if shortages:
        raise ConvergenceError(
            f"The matrix has no scaling: {min(shortages).description}. Remove them, or change the "
            "targets."
        )


def _find_shortage(
    graph: sparse.csr_array, targets: Vector, unmet: Vector, height: int, *, of_rows: bool
) -> _Shortage | None:
    """Collect all that the neediest row or column reaches, and compare the two sides' targets."""
    is_row = np.arange(len(unmet)) < height
    on_our_side = is_row if of_rows else ~is_row
    if not unmet[on_our_side].any():
        return None
    neediest = np.argmax(unmet * on_our_side)
    reached = np.sort(csgraph.breadth_first_order(graph, neediest, return_predecessors=False))
    needy = reached[on_our_side[reached]]
    partners = reached[~on_our_side[reached]]
    needed = targets[needy].sum()
    offered = targets[partners].sum()
    if needed - offered <= 2 * MAX_TARGET_MISMATCH * needed:
        return None
    ours, theirs = ("rows", "columns") if of_rows else ("columns", "rows")
    description = (
        f"{ours} {_name_nodes(needy, height)} must sum to {needed:.12g} in all, but have entries "
        f"only in {theirs} {_name_nodes(partners, height)}, which must sum to {offered:.12g}"
    )
    return _Shortage(len(reached), description)


def _name_nodes(nodes: Indices, height: int) -> str:
    indices = np.where(nodes < height, nodes, nodes - height)
    return "{" + some(indices, MAX_NAMED_FAULTS) + "}"


@kernel
def _maximum_flow(
    heads: Indices, arcs: Indices, starts: Indices, height: int, unmet: Vector
) -> Vector:
    """Return a maximum flow through each entry, and subtract what is shipped from `unmet`.

    This is Dinic's algorithm. SciPy's version of it takes only 32-bit integers.

    With n entries there are 2n arcs. Arc k leads from a row to a column without limit, and arc
    n + k leads back as far as there is flow to undo. Arc k ends at `heads[k]`, and the arcs that
    leave a node are `arcs[starts[node]:starts[node + 1]]`.
    """
    n = len(arcs) // 2
    flow = np.zeros(n)
    path_arcs = np.empty(len(unmet), np.int64)
    path_nodes = np.empty(len(unmet), np.int64)
    while True:
        distances = _distances(heads, arcs, starts, height, unmet, flow)
        if not ((distances[height:] >= 0) & (unmet[height:] > 0)).any():
            return flow  # No column with room can be reached.

        # Use up the shortest paths, by a depth-first search from each row.
        cursors = starts[:-1].copy()
        for source in range(height):
            depth = 0
            path_nodes[0] = source
            while depth >= 0 and unmet[source] > 0:
                node = path_nodes[depth]
                if node >= height and unmet[node] > 0:
                    # This column has room. Every second arc on the way to it undoes some flow.
                    amount = min(unmet[source], unmet[node])
                    for k in range(1, depth, 2):
                        amount = min(amount, flow[path_arcs[k] - n])
                    for k in range(depth):
                        flow[path_arcs[k] % n] += -amount if k % 2 else amount
                    unmet[source] -= amount
                    unmet[node] -= amount
                    depth = 0
                elif cursors[node] == starts[node + 1]:
                    distances[node] = -1  # No path goes on from here, so none need come again.
                    depth -= 1
                else:
                    arc = arcs[cursors[node]]
                    leads_on = distances[heads[arc]] == depth + 1
                    if leads_on and (arc < n or flow[arc - n] > 0):
                        path_arcs[depth] = arc
                        depth += 1
                        path_nodes[depth] = heads[arc]
                    else:
                        cursors[node] += 1


@kernel
def _distances(
    heads: Indices, arcs: Indices, starts: Indices, height: int, unmet: Vector, flow: Vector
) -> Indices:
    """Return each node's distance from the rows that have something left to ship, or −1."""
    n = len(flow)
    distances = np.full(len(unmet), -1, np.int64)
    queue = np.empty(len(unmet), np.int64)
    queued = 0
    for row in range(height):
        if unmet[row] > 0:
            distances[row] = 0
            queue[queued] = row
            queued += 1
    done = 0
    while done < queued:
        node = queue[done]
        done += 1
        for k in range(starts[node], starts[node + 1]):
            arc = arcs[k]
            is_open = arc < n or flow[arc - n] > 0
            if is_open and distances[heads[arc]] < 0:
                distances[heads[arc]] = distances[node] + 1
                queue[queued] = heads[arc]
                queued += 1
    return distances
