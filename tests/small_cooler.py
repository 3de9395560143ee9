"""One small, deep map of two chromosomes, for tests that are not about its contacts."""

from maps import random_map

SIZES = [50, 30]
MATRIX = random_map(80, depth=100)
