"""The Cholesky factor of a sketch, as a band.

Unlike a general sparse factor, a band has a size that is known before it is made. Chains, which
are what makes conjugate gradients slow, have a narrow one, and a dense matrix is the widest.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from threadpoolctl import ThreadpoolController

from hicbalance._arrays import Ids, Vector
from hicbalance._engine.solver.cg import FLAT
from hicbalance._engine.solver.sketch import Sketch

NARROW = 16  # A band this narrow costs little more than a diagonal.

_LIBRARIES = ThreadpoolController()
_TURNS = threading.Lock()  # The number of BLAS threads belongs to the whole process.


class Band:
    """(S + shift)⁻¹, from all of S if that fits `widest` diagonals, and else from `fallback`.

    Raises LinAlgError if the shift is too small to outweigh rounding.
    """

    def __init__(self, sketch: Sketch, widest: int, fallback: int, shift: float) -> None:
        self.shift, self._scales, size = shift, sketch.scales, len(sketch.scales)
        self._places, width = _arrange(sketch, widest, fallback)
        inside = _gaps(sketch, self._places) <= width
        half = sparse.coo_array(
            (sketch.values[inside], (sketch.rows[inside], sketch.columns[inside])), (size, size)
        )
        band = _lower_band(half, self._places, width)
        band[0] = 2 * band[0] + (1 + shift)
        with _one_blas_thread():
            self._factor = linalg.cholesky_banded(
                band, overwrite_ab=True, lower=True, check_finite=False
            )
        count, self._parts = csgraph.connected_components(half, directed=False)
        self._null = self._null_vectors(half, count)

    def solve(self, vector: Vector, out: Vector) -> None:
        """Write the sketch's J⁻¹·vector to `out`."""
        work = self._scales * np.pad(vector, (0, len(self._scales) - len(vector)))
        work = self._project(self._divide(self._project(work)))
        out[:] = (self._scales * work)[: len(out)]

    def _divide(self, vector: Vector) -> Vector:
        work = np.empty(len(vector))
        work[self._places] = vector
        with _one_blas_thread():
            work = linalg.cho_solve_banded(
                (self._factor, True), work, overwrite_b=True, check_finite=False
            )
        return np.take(work, self._places)

    def _null_vectors(self, half: sparse.coo_array, count: int) -> Vector:
        """Return, in each bipartite part, the unit vector that trades one side for the other."""
        impulses, members = np.zeros(len(self._parts)), np.empty(count, np.int64)
        members[self._parts] = np.arange(len(self._parts))
        impulses[members] = 1.0
        trade = np.sign(self._divide(impulses)) / self._scales
        trade /= np.sqrt(np.bincount(self._parts, trade * trade))[self._parts]
        curvature = np.bincount(self._parts, trade * (trade + half @ trade + half.T @ trade))
        return np.where(curvature[self._parts] < FLAT, trade, 0.0)

    def _project(self, vector: Vector) -> Vector:
        """No step moves what the targets of two sides disagree by, so it must not be magnified."""
        shares: Vector = np.bincount(self._parts, self._null * vector)[self._parts]
        return vector - shares * self._null


def _lower_band(half: sparse.coo_array, places: Ids, width: int) -> Vector:
    """Lay the entries out as LAPACK wants them: a column of the matrix after another."""
    rows, columns = places[half.row], places[half.col]
    slots = np.minimum(rows, columns).astype(np.int64) * (width + 1) + np.abs(rows - columns)
    band = np.bincount(slots, half.data, len(places) * (width + 1))
    return band.astype(np.float64, copy=False).reshape(-1, width + 1).T


def _arrange(sketch: Sketch, widest: int, fallback: int) -> tuple[Ids, int]:
    """Give each row a place, so that entries lie near the diagonal. Also return the width."""
    orders = [np.arange(len(sketch.scales), dtype=np.int32)]
    widths = [int(_gaps(sketch, orders[0]).max())]
    if widths[0] > NARROW:
        orders.append(_by_neighbours(sketch, 2 * widest))
        widths.append(int(_gaps(sketch, orders[1]).max()))
    if min(widths) <= widest:
        return orders[int(np.argmin(widths))], min(widths)
    # The diagonal keeps what is dropped from beside it, so the rest stays positive.
    held = [sketch.values[_gaps(sketch, places) <= fallback].sum() for places in orders]
    return orders[int(np.argmax(held))], fallback


def _gaps(sketch: Sketch, places: Ids) -> Ids:
    gaps: Ids = np.abs(places[sketch.rows] - places[sketch.columns])
    return gaps


def _by_neighbours(sketch: Sketch, most_neighbours: int) -> Ids:
    size, rows, columns = len(sketch.scales), sketch.rows, sketch.columns
    # A hub fits no band, and would make neighbours of all other rows.
    hub = np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size) > most_neighbours
    links = sparse.csr_array((~(hub[rows] | hub[columns]), (rows, columns)), shape=(size, size))
    places = np.empty(size, np.int32)
    places[csgraph.reverse_cuthill_mckee(links + links.T, symmetric_mode=True)] = np.arange(size)
    return places


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS adds in another order on more threads."""
    with _TURNS, _LIBRARIES.limit(limits=1, user_api="blas"):
        yield
