"""iced's `ICE_normalization` and `filter_low_counts`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hicbalance._arrays import Vector, unambiguous
from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.arrays import mirrored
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
    whole = mirrored(matrix)
    # The sign stays, so that a negative entry is still refused.
    powers = whole if power == 1 else whole.multiply(abs(whole))
    result = _solve(powers, max_iters=max_iter, rtol=rtol, targets=counts_profile)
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


def filter_low_counts(
    X: Any,
    lengths: ArrayLike | None = None,
    percentage: float = 0.02,
    copy: bool = True,
    sparsity: bool = True,
    remove_all_zeros_loci: bool = False,
    verbose: bool = False,
) -> Any:
    """Blank the poorest rows and columns of a contact matrix, as iced 0.6 does.

    Parameters
    ----------
    X
        A NumPy or SciPy matrix. NaN counts as 0.
    lengths
        The bins of each chromosome. `sparsity` then goes by each bin's own chromosome.
    percentage
        The share of the bins to blank, from 0 up to 1.
    copy
        False changes `X` itself, if it is an array of floats or in CSR format.
    sparsity
        Rank the bins by their zeros, and not by their contacts.
    remove_all_zeros_loci
        Take `percentage` of the non-empty bins, beside the empty ones.
    verbose
        Print how many bins are blanked.

    Returns
    -------
    filtered
        An array with NaN in those rows and columns, or a CSR matrix with 0.
    """
    if not 0 <= percentage < 1:
        raise OptionError(f"percentage must be a share from 0 up to 1, not {percentage!r}")
    entries = _entries(X)
    rows, columns, size = entries.row, entries.col, entries.shape[0]
    sums = np.bincount(rows, entries.data, size) + np.bincount(columns, entries.data, size)
    empty = np.count_nonzero(sums == 0) if remove_all_zeros_loci else 0
    if sparsity:
        sizes = np.array([size] if lengths is None else lengths)
        if sizes.dtype.kind not in "iu" or sizes.min(initial=0) < 0 or sizes.sum() != size:
            raise InputError(f"lengths must be numbers of bins that sum to {size:,}")
        owners = np.repeat(np.arange(len(sizes)), sizes)
        filled = np.bincount(columns[owners[rows] == owners[columns]], minlength=size)
        zeros = (sizes[owners] - filled) / sizes[owners]
        low = zeros > np.sort(zeros)[min(int((size - empty) * (1 - percentage)), size - empty - 1)]
    else:
        low = sums < np.sort(sums)[min(int((size - empty) * percentage) + empty, size - 1)]
    if verbose:
        print(f"blanked {low.sum():,} of {size:,} bins")
    if sparse.issparse(X):
        X = X.tocsr(copy=copy)
        X.data[np.repeat(low, np.diff(X.indptr)) | low[X.indices]] = 0
        return X
    X = np.asarray(X)
    X = X.astype(X.dtype if X.dtype.kind == "f" else np.float64, copy=copy)
    X[np.isnan(X)] = 0
    X[low] = X[:, low] = np.nan
    return X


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
