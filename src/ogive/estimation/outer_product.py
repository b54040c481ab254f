"""The outer product of scores as a preconditioner, for models with many sites.

There each answer says little of its own predictor, so the information that known θ would give is
far too large to step by.
"""

import numpy as np

from ogive.arrays import Floats
from ogive.engine.likelihood import Expectation
from ogive.engine.planes import PlaneExpectation
from ogive.estimation.preconditioner import item_covariance
from ogive.estimation.reparameterisation import Reparameterisation
from ogive.inference.full_covariance import invert_information, outer_information
from ogive.model.block_matrix import BlockMatrix
from ogive.model.factor_axes import FactorAxes

_FEW_ANSWERS = 2.0  # information, in standard units


class OuterProduct:
    def __init__(self, expectation: Expectation, prior: BlockMatrix) -> None:
        point, model = expectation.point, expectation.point.model
        if isinstance(expectation, PlaneExpectation):  # which never comes near a boundary
            information = expectation.outer_product()
            prior.add_to(information)
            information = point.pull_back(point.pull_back(information).T)
        else:
            information = outer_information(expectation, prior)
        self.item_covariance = item_covariance(
            point, BlockMatrix.diagonal_of(model.items.blocks, information)
        )
        self.modes = np.zeros((model.items.size, 0))

        # The outer product misses something with few persons, or of an answer that few gave. That
        # is added in the optimiser's coordinates, where it does not stiffen a chain of anchors.
        mapping = Reparameterisation(point)
        forward = np.array([mapping.step(unit) for unit in np.eye(model.size)]).T
        back = np.linalg.inv(forward)
        share = min(1.0, model.size / model.design.responses.person_count) ** 2
        least = np.where(np.arange(model.size) < model.items.size, _FEW_ANSWERS, 1e-6)
        padding = share * ((information @ back) * back).sum(axis=0) + least
        still = FactorAxes(point).still() if model.factors else None
        information += (forward.T * padding) @ forward
        self._inverse = invert_information(model, information, still)

    def solve(self, gradient: Floats) -> Floats:
        return self._inverse @ gradient
