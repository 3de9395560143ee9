"""The inner solves of one Newton run: conjugate gradients, with a factor once they are slow.

With a problem's own preconditioner, a chain of unknowns needs products in proportion to its length.
So when a solve outlasts the problem's patience, the Jacobian's heaviest entries are factorised. If
that factor does not fit, or would not help, the solve goes on without it. The next try then waits
four times as long, and may be four times as large.
"""

import math
from functools import cached_property, partial

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.solver.cg import Factor, LinearSolution, conjugate_gradients
from hicbalance._engine.solver.protocol import Model, Point
from hicbalance._engine.solver.sketch import Sketch

# J may be singular, so its diagonal is raised by this share. The few directions that are flatter
# take one product each. A factor that breaks down is made again with a larger shift, up to a limit.
FIRST_SHIFT = 1e-11
SHIFT_GROWTH = 1e3
MAX_SHIFT = 1e-4
# After a factor that was of no use, the wait and the size of the next grow by this much.
EFFORT_GROWTH = 4
# A factor is used only if it is this many times better along the slow directions.
MIN_FACTOR_GAIN = 8.0
# LAPACK does this many operations in the time that a product spends on one entry.
FLOPS_PER_ENTRY = 40
# So many take about a second, which any factor may have.
FREE_FLOPS = 1e10
# These are measured peaks beside the band: for SciPy, and for each entry and row of a sketch.
SCIPY_BYTES = 40 << 20
BYTES_PER_ENTRY = 60
BYTES_PER_ROW = 48
FLOAT_BYTES = 8


class LinearSolver:
    """Solves for Newton's directions, and keeps a factor from one step to the next."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.factor: Factor | None = None
        self._shift = FIRST_SHIFT
        self._effort = 1
        self._factor_is_fresh = False  # It is fresh if it was made at the point in hand.
        self._lacked_memory = False  # This tells whether memory held the last try back.
        self._products_since_try = 0
        self._passes = 0

    @property
    def cramped(self) -> bool:
        """Whether solves are slow for lack of memory."""
        return self._lacked_memory and not self.factor

    def solve(self, point: Point, gradient: Vector, forcing: Vector, most: int) -> LinearSolution:
        """Solve J·direction = −gradient, in about `most` passes."""
        self._factor_is_fresh = False
        self._passes = 0
        while True:
            had_factor = self.factor is not None
            found = self._try(point, gradient, forcing, most - self._passes)
            self._passes += found.products
            must_restart = found.gave_up or (had_factor and found.met_flat)
            if not must_restart or self._passes >= most:
                return found._replace(products=self._passes)
            if had_factor:
                self._learn_from(found)
                del found  # This frees two vectors for the new factor.
                self._factorise(point)

    def _try(self, point: Point, gradient: Vector, forcing: Vector, most: int) -> LinearSolution:
        """Run conjugate gradients until they succeed, or a new factor is called for."""
        right_side = self._model.blocks.compute(np.negative, gradient)
        give_up = self._factor_is_worn if self.factor else partial(self._finds_factor, point)
        return conjugate_gradients(
            self._model, point, right_side, forcing, most, self.factor, give_up
        )

    def _learn_from(self, failure: LinearSolution) -> None:
        """Make the next factor a better one, unless the last was merely out of date."""
        if not self._factor_is_fresh:
            return
        if failure.met_flat:  # The factor magnified a direction that J cannot reach.
            self._shift *= SHIFT_GROWTH
        else:  # The factor left out too much.
            self._effort *= EFFORT_GROWTH

    def _has_waited(self, products: int) -> bool:
        """Count one more product, and tell whether it is time to try a factor."""
        self._products_since_try += 1
        patience = self._model.costs.patience
        return products >= patience and self._products_since_try >= patience * self._effort

    def _factor_is_worn(self, products: int, _: Vector) -> bool:
        if self._factor_is_fresh:
            return self._has_waited(products)
        return products >= self._model.costs.renewal

    def _finds_factor(self, point: Point, products: int, direction: Vector) -> bool:
        """Try a factor if it is time, and tell whether to start again with it."""
        if not self._has_waited(products):
            return False
        self._factorise(point)
        if self.factor and self._helps(self.factor, point, direction):
            return True
        self.factor = None
        self._effort *= EFFORT_GROWTH
        return False

    def _helps(self, factor: Factor, point: Point, direction: Vector) -> bool:
        """Test a factor on `direction`, which after many products is made of the slow ones."""
        blocks = self._model.blocks
        probe = direction * self._model.targets
        work = np.empty(len(direction))
        point.precondition(probe, work)
        without_factor = blocks.dot(probe, work)
        factor.solve(probe, work)
        with_factor = blocks.dot(probe, work)
        return bool((with_factor > MIN_FACTOR_GAIN * without_factor).any())

    @cached_property
    def _room(self) -> int:
        """The bytes for a factor.

        They are rounded down to three binary digits, so that small changes in the free memory
        seldom change a bit of the result.
        """
        other_bytes = SCIPY_BYTES + BYTES_PER_ROW * self._model.blocks.size
        room = max(0, self._model.costs.room() - other_bytes)
        unit = 1 << max(0, room.bit_length() - 3)
        return room - room % unit

    def _factorise(self, point: Point) -> None:
        self.factor = None
        self._factor_is_fresh = True
        self._products_since_try = 0
        wanted = self._model.costs.entries * self._effort
        affordable = self._room // BYTES_PER_ENTRY
        self._lacked_memory = affordable < wanted
        entries = min(wanted, affordable)
        self._claim(BYTES_PER_ENTRY * entries)
        if not affordable or self._shift > MAX_SHIFT:
            return
        sketch = point.sketch(entries)
        if not sketch:
            return
        self._passes += sketch.passes
        if len(sketch.values):
            self.factor = self._band(sketch)

    def _claim(self, size: int) -> None:
        """Fail unless so many bytes are free. A smaller factor would give other bits."""
        if size > 0 and self._model.costs.claim:
            self._model.costs.claim(size)

    def _band(self, sketch: Sketch) -> Factor | None:
        """Factorise the sketch, as the widest band that time and memory allow."""
        from hicbalance._engine.solver.band import NARROW_WIDTH, Band

        rows = len(sketch.scales)
        entries = len(sketch.values)
        # The factor may take as long as the products that were waited for.
        flops = max(FREE_FLOPS, FLOPS_PER_ENTRY * entries * self._model.costs.patience)
        width_for_time = math.isqrt(int(flops * self._effort / rows))
        band_bytes = self._room - BYTES_PER_ENTRY * entries
        width_for_memory = band_bytes // (FLOAT_BYTES * rows) - 1
        widest = min(width_for_time, width_for_memory)
        self._lacked_memory |= widest == width_for_memory
        self._claim(FLOAT_BYTES * rows * min(widest, rows))
        # If the whole sketch fits no such band, one of a few times its mean row length is taken.
        fallback = min(widest, NARROW_WIDTH + 4 * entries // rows)
        while widest > 0 and self._shift <= MAX_SHIFT:
            try:
                return Band(sketch, widest, fallback, self._shift)
            except np.linalg.LinAlgError:
                self._shift *= SHIFT_GROWTH
        return None
