"""The preconditioner's view of a group whose persons share school effects.

It takes the answers as noisy normal measurements, for which the two-level information is known.
"""

import numpy as np
from scipy.linalg import block_diag

from ogive.arrays import Floats
from ogive.compute.matrices import floored
from ogive.engine.schools import SchoolPass


def with_schools(
    schools: SchoolPass, group: int, information: Floats, gradient: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """From the information and gradient in the standard moments, were the persons independent.

    Returns the information in those moments, with the persons' covariance for the whole, and in F;
    their Jacobian; their moves under each axis's shift and stretch; and the Hessian term.
    """
    levels, layer = schools.of_group(group), schools.layer
    population, loadings = levels.population, levels.standard
    (axes, effects), weight = loadings.shape, layer.weight
    pairs = slice(axes, axes + axes**2)
    located = np.delete(np.arange(len(information)), pairs)  # the means and the coefficients

    # Given its effect, each school's curvature between its level and those moments.
    cross, pull = np.zeros((len(weight), axes, len(located))), np.zeros((len(weight), axes))
    among = np.zeros((len(located),) * 2)
    for summary, cavity in schools.heard(group):
        persons, curvature = (
            summary.persons,
            cavity.given_school(summary.score, summary.curvature)[1],
        )
        moves = np.broadcast_to(np.eye(axes, pairs.stop), (len(persons), axes, pairs.stop))
        moves = summary.grid.pull_back(persons, moves)[:, :, located]
        carried = np.einsum("nab,nbm->nam", curvature, moves)
        among += np.tensordot(
            moves * schools.weights(persons)[:, None, None], carried, ([0, 1], [0, 1])
        )
        rows, sums = layer.by_school(persons, np.dstack([carried, summary.score]))
        cross[rows] += sums[..., :-1]
        pull[rows] += sums[..., -1]
    covariance, seen = schools.posterior.covariance[:effects, :effects].T, loadings.T @ cross
    explained, scaled = covariance @ seen, weight[:, None, None]
    information = information.copy()
    information[located] = information[:, located] = 0.0
    information[np.ix_(located, located)] = floored(
        among - np.tensordot(scaled * seen, explained, ([0, 1], [0, 1]))
    )

    def summed(pattern: str, left: Floats, right: Floats) -> Floats:
        products = np.tensordot(scaled * left, right, (0, 0))
        return np.asarray(np.einsum(f"{pattern}->akbl", products).reshape(loadings.size, -1))

    gain = explained[..., :axes]
    level = cross[..., :axes] - seen[..., :axes].mT @ gain  # the curvature in a school's mean
    of_loadings = floored(
        summed("abkl", level, np.eye(effects) - covariance) + summed("lakb", gain, gain)
    )
    # That vanishes with F. The observed curvature is then all there is.
    of_loadings += floored(summed("abkl", level - pull[:, :, None] * pull[:, None], covariance))

    def persons_own(moments: Floats, of_loadings: Floats) -> Floats:
        half = np.einsum("akp,bk->abp", of_loadings.reshape(axes, effects, -1), loadings)
        stacked = np.vstack([moments, of_loadings])
        stacked[pairs] -= (half + half.swapaxes(0, 1)).reshape(axes**2, -1)
        return stacked

    stretches = np.zeros((axes, effects, 2 * axes))
    stretches[np.arange(axes), :, 2 * np.arange(axes) + 1] = loadings
    jacobian, by_pairs = levels.standard_jacobian, gradient[pairs].reshape(axes, axes)
    through_loadings = 2 * jacobian.T @ np.kron(by_pairs, np.eye(effects)) @ jacobian
    return (
        block_diag(information, of_loadings),
        persons_own(population.standard_jacobian, jacobian),
        persons_own(population.shifts_and_stretches(), stretches.reshape(loadings.size, -1)),
        population.hessian_term(gradient) - through_loadings,
    )
