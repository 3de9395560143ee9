"""Names for the array types that the package passes around."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Ids = NDArray[np.int32]
Bytes = NDArray[np.uint8]
