"""Balancing several samples together. Start at `job`."""
