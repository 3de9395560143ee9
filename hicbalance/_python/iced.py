"""Replacements for iced's `ICE_normalization` and `filter_low_counts`, with their signatures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hicbalance._arrays import Mask, Vector, unambiguous
from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.arrays import mirrored
from hicbalance._jobs.regions import bin_values
from hicbalance._jobs.tasks import Sample
from hicbalance._python.front import start_runner

# iced masks nothing and ignores no diagonal. It also has no test of the variance, which a huge
# `tol` turns off.
_ICED_OPTIONS = {"preset": "cooler", "ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "tol": 1e18}
# With a tighter tolerance, rounding errors can keep a long row from converging.
_MIN_RTOL = 1e-12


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
    """Replace iced 0.6's function of this name: the arguments, scaling and results are the same.

    Parameters
    ----------
    X
        A NumPy or SciPy contact matrix. It may be symmetric, or hold only one triangle. NaN counts
        as 0.
    SS
        Must be None, as in iced.
    max_iter
        The largest number of Newton steps to take.
    eps
        The largest relative error that a row sum may have. Values above 1e-8 act as 1e-8.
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
        One number per bin, such as its copy number. The row sums are made proportional to it, and
        a bin with 0 is masked.

    Returns
    -------
    normalized
        ``X / (bias * bias.T)``, with 0 in masked rows and columns. It is a `coo_matrix` if `X` is
        sparse.
    bias
        An array of shape (n, 1), with NaN for masked bins. It is returned only with `output_bias`.

    Warns
    -----
    HicBalanceWarning
        If bins had to be masked so that the matrix can be balanced, or if it did not converge.
    """
    if SS is not None:
        raise NotImplementedError("SS is not supported, by iced either")
    if norm not in ("l1", "l2"):
        raise OptionError(f"norm must be 'l1' or 'l2', not {norm!r}")
    if total_counts is not None and not 0 < total_counts < np.inf:
        raise OptionError(f"total_counts must be positive, not {total_counts!r}")
    matrix = _nonzero_entries(X)
    if counts_profile is not None:
        counts_profile = bin_values(counts_profile, matrix.shape[0], "counts_profile")

    symmetric = mirrored(matrix)
    if norm == "l2":
        # These squares keep their signs, so that a negative entry is still refused.
        symmetric = symmetric.multiply(abs(symmetric))
    rtol = min(max(eps, _MIN_RTOL), Options.rtol)
    result = _balance_unfiltered(symmetric, max_iters=max_iter, rtol=rtol, targets=counts_profile)
    if verbose:
        print(f"{result.status} after {result.steps} steps; worst row error {result.error:.1e}")
    weights: Vector = np.sqrt(result.weights) if norm == "l2" else result.weights

    products = np.nan_to_num(weights[matrix.row] * weights[matrix.col], copy=False)
    if total_counts is None:
        total_counts = matrix.data.sum(where=products > 0)
    matrix.data *= products
    factor = total_counts / matrix.data.sum() if result.kept else 1.0
    matrix.data *= factor
    matrix.eliminate_zeros()

    normalized = matrix if sparse.issparse(X) else matrix.toarray()
    if not output_bias:
        return normalized
    bias = 1 / (np.sqrt(factor) * weights[:, None])
    return normalized, bias


def filter_low_counts(
    X: Any,
    lengths: ArrayLike | None = None,
    percentage: float = 0.02,
    copy: bool = True,
    sparsity: bool = True,
    remove_all_zeros_loci: bool = False,
    verbose: bool = False,
) -> Any:
    """Blank the rows and columns of the bins with the lowest coverage, as iced 0.6 does.

    Parameters
    ----------
    X
        A NumPy or SciPy matrix. NaN counts as 0.
    lengths
        The number of bins in each chromosome. `sparsity` then looks only at each bin's own
        chromosome.
    percentage
        The fraction of the bins to blank, from 0 to just under 1.
    copy
        Give False to change `X` itself, if it is an array of floats or in CSR format.
    sparsity
        Rank the bins by how many zeros they have. Give False to rank them by their contacts.
    remove_all_zeros_loci
        Blank the empty bins, and then `percentage` of the others.
    verbose
        Print how many bins are blanked.

    Returns
    -------
    filtered
        An array with NaN in those rows and columns, or a CSR matrix with 0.
    """
    if not 0 <= percentage < 1:
        raise OptionError(f"percentage must be a share from 0 up to 1, not {percentage!r}")
    entries = _nonzero_entries(X)
    size = entries.shape[0]
    row_sums = np.bincount(entries.row, entries.data, size)
    column_sums = np.bincount(entries.col, entries.data, size)
    sums = row_sums + column_sums
    empty_bins = int(np.count_nonzero(sums == 0)) if remove_all_zeros_loci else 0
    ranked_bins = size - empty_bins

    if sparsity:
        zero_shares = _zero_shares(entries, lengths)
        rank = min(int(ranked_bins * (1 - percentage)), ranked_bins - 1)
        is_low = zero_shares > np.sort(zero_shares)[rank]
    else:
        rank = min(int(ranked_bins * percentage) + empty_bins, size - 1)
        is_low = sums < np.sort(sums)[rank]
    if verbose:
        print(f"blanked {is_low.sum():,} of {size:,} bins")
    return _blanked(X, is_low, copy=copy)


def _zero_shares(entries: Any, lengths: ArrayLike | None) -> Vector:
    """Return the share of zeros in each column, within that bin's own chromosome."""
    size = entries.shape[0]
    bins_per_chromosome = np.array([size] if lengths is None else lengths)
    are_counts = bins_per_chromosome.dtype.kind in "iu" and (bins_per_chromosome >= 0).all()
    if not are_counts or bins_per_chromosome.sum() != size:
        raise InputError(f"lengths must be numbers of bins that sum to {size:,}")
    chromosome_ids = np.repeat(np.arange(len(bins_per_chromosome)), bins_per_chromosome)
    is_cis = chromosome_ids[entries.row] == chromosome_ids[entries.col]
    filled = np.bincount(entries.col[is_cis], minlength=size)
    possible = bins_per_chromosome[chromosome_ids]
    shares: Vector = (possible - filled) / possible
    return shares


def _blanked(X: Any, is_low: Mask, *, copy: bool) -> Any:
    """Put 0 in these rows and columns of a sparse matrix, or NaN in those of a dense one."""
    if sparse.issparse(X):
        X = X.tocsr(copy=copy)
        in_low_row = np.repeat(is_low, np.diff(X.indptr))
        X.data[in_low_row | is_low[X.indices]] = 0
        return X
    X = np.asarray(X)
    dtype = X.dtype if X.dtype.kind == "f" else np.float64
    X = X.astype(dtype, copy=copy)
    X[np.isnan(X)] = 0
    X[is_low, :] = np.nan
    X[:, is_low] = np.nan
    return X


def _nonzero_entries(X: Any) -> Any:
    """Return a float copy in COO format, without zeros, NaN or duplicates."""
    if not sparse.issparse(X):
        X = np.asarray(unambiguous(X, "X"))
    is_square = len(X.shape) == 2 and X.shape[0] == X.shape[1]
    if not is_square or X.dtype.kind not in "iufb":
        raise InputError(f"X must be a square matrix of numbers, not {X.dtype} of shape {X.shape}")
    matrix = sparse.csr_matrix(X.astype(np.float64))
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix.tocoo(copy=False)


def _balance_unfiltered(matrix: Any, **options: Any) -> Result:
    with start_runner(_ICED_OPTIONS | options) as runner:
        result = runner.balance(Sample.of(matrix)).result
    # The result's own messages name options that iced's signature does not have.
    unbalanceable = result.masked.get("unbalanceable")
    if unbalanceable:
        runner.progress.warn(
            f"masked {unbalanceable:,} bins whose contacts are too few for any biases to balance "
            "them. Filter low counts first, or use a coarser resolution."
        )
    if result.status == "unconverged":
        runner.progress.warn(
            f"not converged after {result.steps} steps (worst row error {result.error:.1e}). "
            "Raise max_iter."
        )
    return result
