"""The filters that ask the same of every bin."""

import numpy as np

from hicbalance._balance.filters.base import Cut
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Coverage


def few_partners(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return coverage.partners < limit, limit, limit


def low_count(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return coverage.sums < limit, limit, limit


def low_percentile(coverage: Coverage, problem: Problem, percent: float) -> Cut:
    """Cut at the row sum below which lie `percent` of the non-empty bins, as iced finds it."""
    positive = coverage.sums[coverage.sums > 0]
    rank = int(len(positive) * (percent / 100))
    return low_count(coverage, problem, float(np.partition(positive, rank)[rank]))
