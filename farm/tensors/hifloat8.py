"""NumPy's hifloat8. Its package has wheels for few platforms, so only this dtype needs it."""

import numpy as np

from farm.errors import Unsupported


def numpy_hifloat8() -> np.dtype:
    try:
        import en_dtypes
    except ImportError as error:
        raise Unsupported("hifloat8 needs en-dtypes (pip install en-dtypes)") from error
    dtype: np.dtype = np.dtype(en_dtypes.hifloat8)
    return dtype
