"""Judging whether an experiment worked: each library, and how well the replicates agree."""
