"""The request that the command line and the Python functions both make."""

import pytest

from hicbalance._jobs.request import make_request


@pytest.mark.parametrize("value", [3, None])
def test_a_key_that_nothing_declares_is_refused(value):
    with pytest.raises(TypeError, match=r"no option 'min_nz'\. Did you mean 'min_nnz'"):
        make_request(min_nz=value)
