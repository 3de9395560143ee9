"""The replacements for iced's functions, against iced itself."""

import inspect

import numpy as np
import pytest
from iced.filter import filter_low_counts as their_filter
from iced.normalization import ICE_normalization as reference
from scipy import sparse

from hicbalance import HicBalanceWarning, ICE_normalization, InputError, filter_low_counts

FORMS = {
    "dense": np.array,
    "upper": np.triu,
    "lower": np.tril,
    "csr": sparse.csr_matrix,
    "sparse upper": lambda dense: sparse.coo_matrix(np.triu(dense)),
    "sparse array, lower": lambda dense: sparse.csc_array(np.tril(dense)),
}


def counts(seed, size=30):
    rng = np.random.default_rng(seed)
    bias = rng.uniform(0.5, 2, size)
    bias[rng.integers(size)] = 0
    upper = np.triu(rng.poisson(2 * np.outer(bias, bias)))
    return upper + np.triu(upper, 1).T


def as_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_like_iced(matrix, **arguments):
    before = as_dense(matrix).copy()
    arguments |= {"eps": 1e-11, "output_bias": True}
    ours, bias = ICE_normalization(matrix, **arguments)
    np.testing.assert_array_equal(as_dense(matrix), before)
    theirs, their_bias = reference(matrix, **arguments)
    assert type(ours) is type(theirs)
    np.testing.assert_allclose(as_dense(ours), as_dense(theirs), rtol=1e-6, strict=True)
    np.testing.assert_allclose(bias, their_bias, rtol=1e-6, strict=True)


def test_the_signature_is_iceds():
    def outline(function):
        return [
            (p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()
        ]

    assert outline(ICE_normalization) == outline(reference)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_matches_iced(seed, form):
    assert_like_iced(FORMS[form](counts(seed)), total_counts=[None, 1, 1e7][seed])


# iced divides by the profile's zeros before it discards them.
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:iced")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(2))
def test_matches_iced_with_a_profile(seed, form):
    profile = np.random.default_rng(seed).choice([0.0, 1, 2, 3], 30, p=[0.1, 0.3, 0.3, 0.3])
    assert_like_iced(FORMS[form](counts(seed)), counts_profile=profile)


def test_matches_iced_on_nan_rows_as_its_filter_leaves_them():
    matrix = counts(0).astype(float)
    matrix[3] = matrix[:, 3] = np.nan
    assert_like_iced(matrix)


def test_matches_iced_on_e_coli(corpus):
    i, j, values = np.loadtxt(corpus / "ecoli_hicpro.matrix", int, unpack=True)
    assert_like_iced(sparse.coo_matrix((values, (i, j))))


@pytest.mark.parametrize("form", FORMS)
def test_l2_equalises_sums_of_squares(form):
    # Judged by its definition, since iced's own iteration overshoots and never settles.
    dense = counts(1)
    matrix = FORMS[form](dense)
    result, bias = ICE_normalization(matrix, norm="l2", output_bias=True)
    whole = np.nan_to_num(dense / (bias * bias.T))
    squares = (whole**2).sum(axis=0)[dense.any(axis=0)]
    np.testing.assert_allclose(squares, squares.mean(), rtol=1e-7)
    np.testing.assert_allclose(as_dense(result), as_dense(FORMS[form](whole)))
    assert result.sum() == pytest.approx(matrix.sum())


def test_unbalanceable_bins_are_masked_with_a_warning():
    matrix = np.ones((8, 8))
    matrix[6:] = matrix[:, 6:] = 0
    matrix[0, 6:] = matrix[6:, 0] = 1
    with pytest.warns(HicBalanceWarning, match="masked 2 bins") as caught:
        result, bias = ICE_normalization(matrix, output_bias=True)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(result.sum(axis=0), [6] * 6 + [0, 0])
    assert np.flatnonzero(np.isnan(bias)).tolist() == [6, 7]


def test_too_few_steps_warn():
    with pytest.warns(HicBalanceWarning, match="Raise max_iter"):
        ICE_normalization(counts(0), max_iter=1)


def test_an_empty_matrix_has_no_biases():
    result, bias = ICE_normalization(np.zeros((3, 3)), output_bias=True)
    assert not result.any()
    assert np.isnan(bias).all()


@pytest.mark.parametrize(
    ("matrix", "arguments", "cause"),
    [
        (np.ones((2, 3)), {}, "square"),
        (np.array([[1, 2], [3, 4]]), {}, "not symmetric"),
        (np.array([[1, -2], [0, 4]]), {"norm": "l2"}, "negative"),
        (np.array([[np.inf, 2], [0, 4]]), {}, "finite"),
        (np.ones((2, 2)), {"norm": "l3"}, "'l1' or 'l2'"),
        (np.ones((2, 2)), {"total_counts": 0}, "total_counts"),
        (np.ones((2, 2)), {"counts_profile": [1, 2, 3]}, "counts_profile must have one number"),
    ],
)
def test_bad_input_is_refused(matrix, arguments, cause):
    with pytest.raises(InputError, match=cause):
        ICE_normalization(matrix, **arguments)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("form", "arguments"),
    [
        ("dense", {}),
        ("dense", {"lengths": np.array([18, 12])}),
        *((form, {"sparsity": False}) for form in ("dense", "upper", "csr", "sparse upper")),
        ("csr", {"sparsity": False, "remove_all_zeros_loci": True}),
    ],
)
def test_filter_low_counts_is_iceds(seed, form, arguments):
    matrix = FORMS[form](counts(seed).astype(float))
    before = as_dense(matrix).copy()
    ours = filter_low_counts(matrix, percentage=0.15, **arguments)
    np.testing.assert_array_equal(as_dense(matrix), before)
    theirs = their_filter(matrix, percentage=0.15, **arguments)
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(as_dense(ours), as_dense(theirs))
    assert_like_iced(ours)
