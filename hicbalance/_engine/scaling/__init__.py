"""Scaling general matrices and tensors to given sums, and explaining when that is impossible.

`balancing.py` has the public functions, and is the place to start. They read their arguments with
`entries.py`, and lay out the cells with `formulation.py`. `bottleneck.py` and `runaway.py` test
whether a scaling exists, and `factors.py` finds it.

These words have fixed meanings here:

- A margin is a family of sums, such as a matrix's row sums. Each sum has a target and a factor.
- An unknown is the log of one factor, and θ is the vector of all unknowns.
- Z is the matrix of zeros and ones that says which sums each cell belongs to. So the scaled cells
  are p = values · exp(Zθ), and their sums are η = Zᵀp.
"""
