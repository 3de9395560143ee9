"""Whether a matrix has an exact scaling, and which rows, columns or entries prevent it.

It has one if and only if some flow from the row sums to the column sums uses every entry. One
maximum flow settles that: an entry can be used if it lies on a cycle of the residual graph.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.scaling.cells import sort_into_groups
from hicbalance._engine.scaling.entries import AGREEMENT, Margin, cells_to_scale, place
from hicbalance._errors import ConvergenceError, some
from hicbalance._jit import kernel

DUST = 1e-10  # A smaller share of a target is what rounding leaves behind.
NAMED = 6


def require_scalable(rows: Margin, columns: Margin) -> Indices:
    """Raise unless the matrix has an exact scaling. Label the components of rows, then columns."""
    entries = rows.entries
    height, width = entries.shape
    wanted = np.concatenate([rows.targets, columns.targets])
    if entries.coords is None and entries.values.all() and wanted.all():
        return np.zeros(height + width, np.int64)
    row, column = cells_to_scale([rows, columns])[0]
    tail, head = row.astype(np.int64), column.astype(np.int64) + height
    supply = wanted
    if np.ptp(rows.targets) == 0 == np.ptp(columns.targets):  # Whole numbers do not round.
        supply = np.repeat([float(width), float(height)], [height, width])
    left = supply.copy()
    arcs, starts = sort_into_groups(np.concatenate([tail, head]), height + width)
    flow = _maximum_flow(np.concatenate([head, tail]), arcs, starts, height, left)
    used = flow > DUST * np.minimum(supply[tail], supply[head])
    unmet = left > DUST * supply
    if unmet.any():
        _require_partners(_residual(tail, head, used, len(left)), wanted, left * unmet, height)
        used |= unmet[tail] | unmet[head]  # Targets so small that rounding starved them.
    _, labels = csgraph.connected_components(
        _residual(tail, head, used, len(left)), connection="strong"
    )
    doomed = np.flatnonzero(labels[tail] != labels[head])
    if len(doomed):
        names = some(doomed, NAMED, lambda k: entries.name + place((row[k], column[k])))
        raise ConvergenceError(
            f"{entries.name} has no exact scaling: the sums can be met only with zero at "
            f"{names}. Set those entries to zero, or change the targets."
        )
    return np.asarray(labels, np.int64)


def _residual(tail: Indices, head: Indices, used: np.ndarray, size: int) -> sparse.csr_array:
    ends = np.concatenate([tail, head[used]]), np.concatenate([head, tail[used]])
    return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))


def _require_partners(graph: sparse.csr_array, wanted: Vector, left: Vector, height: int) -> None:
    """Name the smaller of the sets of rows and of columns that ask too much of their partners."""
    is_row = np.arange(len(left)) < height
    faults = []
    sides = (is_row, graph, "rows", "columns"), (~is_row, graph.T, "columns", "rows")
    for side, links, ours, theirs in sides:
        if not left[side].any():
            continue
        reached = np.sort(csgraph.breadth_first_order(links, np.argmax(left * side))[0])
        needy, partners = reached[side[reached]], reached[~side[reached]]
        need, have = wanted[needy].sum(), wanted[partners].sum()
        if need - have > 2 * AGREEMENT * need:
            text = (
                f"{ours} {_lines(needy, height)} must sum to {need:.12g} in all, but have entries "
                f"only in {theirs} {_lines(partners, height)}, which must sum to {have:.12g}"
            )
            faults.append((len(reached), text))
    if faults:
        raise ConvergenceError(
            f"The matrix has no scaling: {min(faults)[1]}. Remove them, or change the targets."
        )


def _lines(nodes: Indices, height: int) -> str:
    return "{" + some(np.where(nodes < height, nodes, nodes - height), NAMED) + "}"


@kernel
def _maximum_flow(
    heads: Indices, arcs: Indices, starts: Indices, height: int, left: Vector
) -> Vector:
    """Run Dinic's algorithm, taking the flow off `left`. SciPy's needs 32-bit integers.

    Of 2n arcs, arc k leads from a row to a column without limit, and arc n + k undoes it.
    """
    count = len(arcs) // 2
    flow = np.zeros(count)
    path, trail = np.empty(len(left), np.int64), np.empty(len(left), np.int64)
    while True:
        levels = _levels(heads, arcs, starts, height, left, flow)
        if not ((levels[height:] >= 0) & (left[height:] > 0)).any():
            return flow
        cursor = starts[:-1].copy()
        for source in range(height):
            depth, trail[0] = 0, source
            while depth >= 0 and left[source] > 0:
                node = trail[depth]
                if node >= height and left[node] > 0:
                    amount = min(left[source], left[node])
                    for k in range(1, depth, 2):
                        amount = min(amount, flow[path[k] - count])
                    for k in range(depth):
                        flow[path[k] % count] += -amount if k % 2 else amount
                    left[source] -= amount
                    left[node] -= amount
                    depth = 0
                elif cursor[node] == starts[node + 1]:  # A dead end.
                    levels[node] = -1
                    depth -= 1
                else:
                    arc = arcs[cursor[node]]
                    if levels[heads[arc]] == depth + 1 and (arc < count or flow[arc - count] > 0):
                        path[depth] = arc
                        depth += 1
                        trail[depth] = heads[arc]
                    else:
                        cursor[node] += 1


@kernel
def _levels(
    heads: Indices, arcs: Indices, starts: Indices, height: int, left: Vector, flow: Vector
) -> Indices:
    """Return each node's distance from the rows that have something left, or −1."""
    levels = np.full(len(left), -1, np.int64)
    queue = np.empty(len(left), np.int64)
    done = queued = 0
    for row in range(height):
        if left[row] > 0:
            levels[row], queue[queued] = 0, row
            queued += 1
    while done < queued:
        node = queue[done]
        done += 1
        for k in range(starts[node], starts[node + 1]):
            arc = arcs[k]
            if (arc < len(flow) or flow[arc - len(flow)] > 0) and levels[heads[arc]] < 0:
                levels[heads[arc]], queue[queued] = levels[node] + 1, heads[arc]
                queued += 1
    return levels
