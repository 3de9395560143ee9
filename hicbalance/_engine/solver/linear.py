"""The inner solves of one Newton run: conjugate gradients, with a factor once they are slow.

A problem's own preconditioner needs products in proportion to the length of a chain. When a
solve outlasts the problem's patience, the Jacobian's heaviest entries are factorised. If that
factor does not fit, or would not help, the solve goes on as if nothing had happened. The next
try then waits four times as long, and may be four times as large.
"""

import math
from functools import cached_property, partial

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.solver.cg import Factor, LinearSolution, conjugate_gradients
from hicbalance._engine.solver.protocol import Model, Point
from hicbalance._engine.solver.sketch import Sketch

# J may be singular, so its diagonal is raised by this share. The few directions that are flatter
# take a product each. A factor that breaks down is made again with a larger shift, up to a limit.
SHIFT, SHIFT_GROWTH, LARGEST_SHIFT = 1e-11, 1e3, 1e-4
GROWTH = 4
LEAST_GAIN = 8.0  # How many times better a factor must be along the slow directions.
FLOPS_AN_ENTRY = 40  # What LAPACK does in the time that a product spends on one entry.
LEAST_FLOPS = 1e10
# Measured peaks in bytes, beside the band: for SciPy, and for each entry and row of a sketch.
LIBRARIES, PER_ENTRY, PER_ROW = 40 << 20, 60, 48


class LinearSolver:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.factor: Factor | None = None
        self._shift, self._effort = SHIFT, 1
        self._fresh = False  # Whether the factor is of the point in hand.
        self._tight = False  # Whether memory held the last try back.
        self._waited = self._passes = 0

    @property
    def cramped(self) -> bool:
        """Whether solves are slow for lack of memory."""
        return self._tight and not self.factor

    def solve(self, point: Point, gradient: Vector, forcing: Vector, most: int) -> LinearSolution:
        """Solve J·direction = −gradient, in about `most` passes."""
        self._fresh, self._passes = False, 0
        while True:
            pull, left = self._model.blocks.compute(np.negative, gradient), most - self._passes
            had_factor = self.factor is not None
            give_up = self._is_worn if had_factor else partial(self._finds_factor, point)
            found = conjugate_gradients(
                self._model, point, pull, forcing, left, self.factor, give_up
            )
            self._passes += found.products
            if self._passes >= most or not (found.gave_up or (had_factor and found.met_flat)):
                return found._replace(products=self._passes)
            if had_factor:
                if self._fresh and found.met_flat:  # It magnified what J cannot reach.
                    self._shift *= SHIFT_GROWTH
                elif self._fresh:  # It left out too much.
                    self._effort *= GROWTH
                del pull, found
                self._factorise(point)

    def _has_waited(self, products: int) -> bool:
        self._waited += 1
        patience = self._model.costs.patience
        return products >= patience and self._waited >= patience * self._effort

    def _is_worn(self, products: int, _: Vector) -> bool:
        return self._has_waited(products) if self._fresh else products >= self._model.costs.renewal

    def _finds_factor(self, point: Point, products: int, direction: Vector) -> bool:
        if not self._has_waited(products):
            return False
        self._factorise(point)
        if self.factor and self._helps(self.factor, point, direction):
            return True
        self.factor = None
        self._effort *= GROWTH
        return False

    def _helps(self, factor: Factor, point: Point, direction: Vector) -> bool:
        """After many products, `direction` consists of the directions that are slow."""
        blocks, work = self._model.blocks, np.empty(len(direction))
        probe = direction * self._model.targets
        point.precondition(probe, work)
        before = blocks.dot(probe, work)
        factor.solve(probe, work)
        return bool((blocks.dot(probe, work) > LEAST_GAIN * before).any())

    @cached_property
    def _room(self) -> int:
        """Bytes for a factor, rounded so that small changes in free memory seldom change a bit."""
        room = max(0, self._model.costs.room() - LIBRARIES - PER_ROW * self._model.blocks.size)
        return room - room % (1 << max(0, room.bit_length() - 3))

    def _factorise(self, point: Point) -> None:
        self.factor, self._fresh, self._waited = None, True, 0
        wanted, fit = self._model.costs.entries * self._effort, self._room // PER_ENTRY
        self._tight = fit < wanted
        self._claim(PER_ENTRY * min(wanted, fit))
        if fit and self._shift <= LARGEST_SHIFT and (sketch := point.sketch(min(wanted, fit))):
            self._passes += sketch.passes
            self.factor = self._band(sketch) if len(sketch.values) else None

    def _claim(self, size: int) -> None:
        """Fail rather than shrink the factor, which would make the bits depend on the process."""
        if size > 0 and self._model.costs.claim:
            self._model.costs.claim(size)

    def _band(self, sketch: Sketch) -> Factor | None:
        from hicbalance._engine.solver.band import NARROW, Band

        size, entries = len(sketch.scales), len(sketch.values)
        flops = max(LEAST_FLOPS, FLOPS_AN_ENTRY * entries * self._model.costs.patience)
        fit = (self._room - PER_ENTRY * entries) // (8 * size) - 1
        widest = min(math.isqrt(int(flops * self._effort / size)), fit)
        self._tight |= widest == fit
        self._claim(8 * size * min(widest, size))
        while widest > 0 and self._shift <= LARGEST_SHIFT:
            try:
                return Band(sketch, widest, min(widest, NARROW + 4 * entries // size), self._shift)
            except np.linalg.LinAlgError:
                self._shift *= SHIFT_GROWTH
        return None
