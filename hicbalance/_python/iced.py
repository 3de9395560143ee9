"""iced's `ICE_normalization`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hicbalance._arrays import Vector, unambiguous
from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._errors import InputError, OptionError
from hicbalance._jobs.regions import bin_values
from hicbalance._jobs.tasks import Sample
from hicbalance._python.front import running

_UNFILTERED = {"preset": "cooler", "ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "tol": 1e18}
_TIGHTEST = 1e-12  # Below this, rounding can keep a long row from converging.


def ICE_normalization(
    X: Any,
    SS: None = None,
    max_iter: int = 3000,
    eps: float = 1e-4,
    copy: bool = True,
    norm: str = "l1",
    verbose: int = 0,
    output_bias: bool = False,
    total_counts: float | None = None,
    counts_profile: ArrayLike | None = None,
) -> Any:
    """Balance a contact matrix, with the arguments, scaling and results of iced 0.6.

    Parameters
    ----------
    X
        A NumPy or SciPy matrix: symmetric, or either triangle. NaN counts as 0.
    SS
        Must be None, as in iced.
    max_iter
        The most Newton steps to take.
    eps
        Bounds the relative error of every row sum, which is at most 1e-8 in any case.
    copy
        Has no effect: `X` is never changed.
    norm
        ``l1`` equalises the sums of the rows, and ``l2`` the sums of their squares.
    verbose
        Print the number of steps and the error.
    output_bias
        Return the biases too.
    total_counts
        The sum of the result. By default, the sum of `X` over the bins that are kept.
    counts_profile
        One number a bin, to which the row sums are made proportional. 0 masks a bin.

    Returns
    -------
    normalized
        ``X / (bias * bias.T)`` with 0 in masked rows and columns; a `coo_matrix` if `X` is sparse.
    bias
        With `output_bias`, an array of shape (n, 1), NaN where masked.

    Warns
    -----
    HicBalanceWarning
        If bins had to be masked for a solution to exist, or it was not reached.
    """
    if SS is not None:
        raise NotImplementedError("SS is not supported, by iced either")
    if norm not in ("l1", "l2"):
        raise OptionError(f"norm must be 'l1' or 'l2', not {norm!r}")
    if total_counts is not None and not 0 < total_counts < np.inf:
        raise OptionError(f"total_counts must be positive, not {total_counts!r}")
    matrix = _entries(X)
    if counts_profile is not None:
        counts_profile = bin_values(counts_profile, matrix.shape[0], "counts_profile")
    power = 1 if norm == "l1" else 2
    rtol = min(max(eps, _TIGHTEST), Options.rtol)
    result = _solve(
        _symmetric(matrix, power), max_iters=max_iter, rtol=rtol, targets=counts_profile
    )
    if verbose:
        print(f"{result.status} after {result.steps} steps; worst row error {result.error:.1e}")

    weights: Vector = result.weights ** (1 / power)
    products = np.nan_to_num(weights[matrix.row] * weights[matrix.col], copy=False)
    if total_counts is None:
        total_counts = matrix.data.sum(where=products > 0)
    matrix.data *= products
    factor = total_counts / matrix.data.sum() if result.kept else 1.0
    matrix.data *= factor
    matrix.eliminate_zeros()
    normalized = matrix if sparse.issparse(X) else matrix.toarray()
    return (normalized, 1 / (np.sqrt(factor) * weights[:, None])) if output_bias else normalized


def _entries(X: Any) -> Any:
    """Return a float copy in COO format, without zeros, NaN or duplicates."""
    X = X if sparse.issparse(X) else np.asarray(unambiguous(X, "X"))
    if len(X.shape) != 2 or X.shape[0] != X.shape[1] or X.dtype.kind not in "iufb":
        raise InputError(f"X must be a square matrix of numbers, not {X.dtype} of shape {X.shape}")
    matrix = sparse.csr_matrix(X.astype(np.float64))
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix.tocoo(copy=False)


def _symmetric(matrix: Any, power: int) -> Any:
    """Fill in a missing triangle, and raise the entries to a power."""
    if not ((matrix.row < matrix.col).any() and (matrix.row > matrix.col).any()):
        matrix = matrix + matrix.T - sparse.diags(matrix.diagonal())
    # The sign stays, so that a negative entry is still refused.
    return matrix if power == 1 else matrix.multiply(abs(matrix))


def _solve(matrix: Any, **options: Any) -> Result:
    with running(**_UNFILTERED, **options) as runner:
        result, _ = runner.balance(Sample.of(matrix))
    # The result's own messages name flags that this function does not have.
    if count := result.masked.get("unbalanceable"):
        runner.progress.warn(
            f"masked {count:,} bins whose contacts are too few for any biases to balance them. "
            "Filter low counts first, or use a coarser resolution."
        )
    if result.status == "unconverged":
        runner.progress.warn(
            f"not converged after {result.steps} steps (worst row error {result.error:.1e}). "
            "Raise max_iter."
        )
    return result
