"""An operator in Python, called on a NumPy array."""

import keyway as kw
import numpy as np

lib = kw.Library("mine")


@lib.op
def scale(x: kw.Tensor, by: float = 2) -> kw.Tensor:
    return kw.ops.core.mul(x, by)


print(scale(np.arange(3.0), by=10))  # [ 0. 10. 20.]
