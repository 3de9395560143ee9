"""Weights for shallow maps. Start at `method`."""
