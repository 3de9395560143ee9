"""Names for the array types that the package passes around."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Ids = NDArray[np.int32]
Bytes = NDArray[np.uint8]

# For kernels, where `int` keeps a narrow or literal type, and each type compiles the callee again.
wide = cast(Callable[[int], int], np.int64)
