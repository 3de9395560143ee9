"""Partial orders, and projections on them."""
