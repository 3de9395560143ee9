"""The Cholesky factor of a sketch, as a band.

Unlike a general sparse factor, a band has a size that is known before it is made. Chains, which
are what makes conjugate gradients slow, have a narrow band, and a dense matrix has the widest.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from threadpoolctl import ThreadpoolController

from hicbalance._arrays import Ids, Vector
from hicbalance._engine.solver.cg import MIN_CURVATURE
from hicbalance._engine.solver.sketch import Sketch

# A band with this many diagonals costs little more than the main diagonal alone.
NARROW_WIDTH = 16

_THREAD_POOLS = ThreadpoolController()
# The number of BLAS threads belongs to the whole process, so only one thread may set it at a time.
_BLAS_LOCK = threading.Lock()


class Band:
    """Applies (S + shift)⁻¹, where S is a sketch.

    All of S is used if it fits `widest` diagonals, and otherwise only `fallback` diagonals of it.
    Raises LinAlgError if the shift is too small to outweigh rounding.
    """

    def __init__(self, sketch: Sketch, widest: int, fallback: int, shift: float) -> None:
        self.shift = shift
        self._scales = sketch.scales
        size = len(sketch.scales)
        self._places, width = _arrange(sketch, widest, fallback)
        inside = _distances(sketch, self._places) <= width
        coordinates = sketch.rows[inside], sketch.columns[inside]
        # S is the identity, plus this matrix and its transpose.
        half = sparse.coo_array((sketch.values[inside], coordinates), (size, size))
        del coordinates
        band = _lower_band(half, self._places, width)
        band[0] = 2 * band[0] + (1 + shift)
        with _one_blas_thread():
            self._factor = linalg.cholesky_banded(
                band, overwrite_ab=True, lower=True, check_finite=False
            )
        part_count, self._parts = csgraph.connected_components(half, directed=False)
        self._null = self._null_vectors(half, part_count)

    def solve(self, vector: Vector, out: Vector) -> None:
        """Write the sketch's J⁻¹·vector to `out`."""
        extra_rows = len(self._scales) - len(vector)
        work = self._scales * np.pad(vector, (0, extra_rows))
        work = self._without_null(work)
        work = self._apply_inverse(work)
        work = self._without_null(work)
        out[:] = (self._scales * work)[: len(out)]

    def _apply_inverse(self, vector: Vector) -> Vector:
        work = np.empty(len(vector))
        work[self._places] = vector
        with _one_blas_thread():
            work = linalg.cho_solve_banded(
                (self._factor, True), work, overwrite_b=True, check_finite=False
            )
        return np.take(work, self._places)

    def _null_vectors(self, half: sparse.coo_array, part_count: int) -> Vector:
        """Return, in each bipartite part, the unit vector that trades one side for the other.

        That direction changes no sum, so the inverse magnifies it above all others. The response
        to an impulse at any member of the part therefore has the signs of the two sides.
        """
        parts = self._parts
        one_member = np.empty(part_count, np.int64)
        one_member[parts] = np.arange(len(parts))
        impulses = np.zeros(len(parts))
        impulses[one_member] = 1.0
        trade = np.sign(self._apply_inverse(impulses)) / self._scales
        norms = np.sqrt(np.bincount(parts, trade * trade))
        trade /= norms[parts]
        response = trade + half @ trade + half.T @ trade
        curvatures = np.bincount(parts, trade * response)
        return np.where(curvatures[parts] < MIN_CURVATURE, trade, 0.0)

    def _without_null(self, vector: Vector) -> Vector:
        """Take out what the targets of two sides disagree by, since no step can change it."""
        shares: Vector = np.bincount(self._parts, self._null * vector)[self._parts]
        return vector - shares * self._null


def _lower_band(half: sparse.coo_array, places: Ids, width: int) -> Vector:
    """Lay the entries out as LAPACK wants them, one column of the matrix after another."""
    rows = places[half.row]
    columns = places[half.col]
    slots = np.minimum(rows, columns).astype(np.int64)
    slots *= width + 1
    slots += np.abs(rows - columns)
    band = np.bincount(slots, half.data, len(places) * (width + 1))
    return band.astype(np.float64, copy=False).reshape(-1, width + 1).T


def _arrange(sketch: Sketch, widest: int, fallback: int) -> tuple[Ids, int]:
    """Give each row a place, so that entries lie near the diagonal. Also return the width."""
    orders = [np.arange(len(sketch.scales), dtype=np.int32)]
    widths = [_width(sketch, orders[0])]
    if widths[0] > NARROW_WIDTH:
        orders.append(_order_by_neighbours(sketch, 2 * widest))
        widths.append(_width(sketch, orders[1]))
    if min(widths) <= widest:
        return orders[int(np.argmin(widths))], min(widths)
    # Take the order that keeps the most weight. The diagonal keeps the share of what is dropped,
    # so the rest stays positive definite.
    kept_weights = []
    for places in orders:
        inside = _distances(sketch, places) <= fallback
        kept_weights.append(sketch.values[inside].sum())
    return orders[int(np.argmax(kept_weights))], fallback


def _distances(sketch: Sketch, places: Ids) -> Ids:
    """Return how far each entry is from the main diagonal."""
    distances: Ids = np.abs(places[sketch.rows] - places[sketch.columns])
    return distances


def _width(sketch: Sketch, places: Ids) -> int:
    return int(_distances(sketch, places).max())


def _order_by_neighbours(sketch: Sketch, most_neighbours: int) -> Ids:
    """Return the places of the reverse Cuthill–McKee order."""
    size = len(sketch.scales)
    rows, columns = sketch.rows, sketch.columns
    neighbours = np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size)
    # A hub fits no band, and would make neighbours of all other rows.
    is_hub = neighbours > most_neighbours
    is_link = ~(is_hub[rows] | is_hub[columns])
    links = sparse.csr_array((is_link, (rows, columns)), shape=(size, size))
    order = csgraph.reverse_cuthill_mckee(links + links.T, symmetric_mode=True)
    places = np.empty(size, np.int32)
    places[order] = np.arange(size)
    return places


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """On more threads, BLAS would add in another order, and give other bits."""
    with _BLAS_LOCK, _THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield
