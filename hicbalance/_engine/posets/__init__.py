"""Partial orders, and projections of distributions on them. `hicbalance.poset` is their front.

A distribution p on a partially ordered set has two sets of coordinates. The expectation coordinate
η(x) is the probability of all elements at or above x. The natural coordinates θ give log p(s) as
the sum of θ(x) over all x at or below s. With ζ(x, s) = 1 where x ≤ s, that is η = ζp and
log p = ζᵀθ. The inverse of ζ is the Möbius function μ.
"""
