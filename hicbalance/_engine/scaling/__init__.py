"""Scaling general matrices and tensors, and explaining when that is impossible."""
