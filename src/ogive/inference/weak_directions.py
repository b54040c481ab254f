"""The information at a maximum that quadrature found.

The derived information is that of expectation propagation. Its error is small beside most
eigenvalues, but can exceed the least, as in a testlet model with guessing. So the exact gradient is
differenced along the weakest directions, until a random mixture of the rest shows little error.
"""

from collections.abc import Callable

import numpy as np

from ogive.arrays import Floats
from ogive.inference.differences import Differencing, Gradient, most_passes
from ogive.inference.group_covariance import Covariance
from ogive.model.model import Point

# In standard errors, the most that the information's error may change a Newton step of about one
# standard error in every parameter. The errors themselves are then within about 3%.
_TOLERATED = 0.1
_FIRST_DIRECTIONS = 3
_HELD = 1e-12  # a variance


def exact_where_weak(
    point: Point,
    gradient_at: Gradient,
    information: Floats,
    inverse: Covariance,
    inverted: Callable[[Floats], Covariance],
    progress: Callable[[str], None],
) -> Floats:
    """A better `inverse`, which is `inverted(information)`."""
    covariance = np.asarray(inverse)
    variances, directions = np.linalg.eigh(covariance)
    is_free = variances > _HELD + 1e-15 * variances[-1]
    variances, directions = variances[is_free][::-1], directions[:, is_free][:, ::-1]
    weights = np.sqrt(variances) * np.random.default_rng(0).choice([-1.0, 1.0], len(variances))
    done, most = 0, min(len(variances), most_passes(point.model))
    exact = Differencing(point, gradient_at, False, progress)
    while done < most:
        probe = directions[:, done:] @ weights[done:]
        length = np.linalg.norm(probe)
        gap = length * exact.along(probe[:, None] / length).images[:, 0] - information @ probe
        if ((covariance @ gap) ** 2 <= _TOLERATED**2 * covariance.diagonal() + _HELD).all():
            break
        weakest = directions[:, done : (done := min(2 * done + _FIRST_DIRECTIONS, most))]
        information = exact.along(weakest).mend(information)
        covariance = np.asarray(inverted(information.copy()))
    return covariance
