"""The directions in which the model's free parameters move a group's margins."""

from collections.abc import Hashable

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.overall.margins import GroupMargins
from ogive.model.population.latent import parse_latent
from ogive.model.structures import covariance_structure, wave_times
from ogive.results.fitted_model import Analysis


def directions(margins: GroupMargins, analysis: Analysis) -> dict[Hashable, Floats]:
    """A column (M,) for each parameter, by a label that is the same in every group."""
    variables, columns = margins.variables, dict[Hashable, Floats]()
    by_item, by_theta = margins.derivatives
    table, jacobian = variables.point.model.items, variables.point.item_jacobian
    for item, block, (rows, found) in zip(variables.item, variables.blocks, by_item, strict=True):
        rank = table.rank_in_block[item]
        if jacobian is not None:
            found = found @ jacobian.matrices[table.block_of[item]][rank]
        for owner, moves in ((item, block.own[rank]), ("tie", table.shared[block.index[rank]])):
            for at in np.flatnonzero(np.abs(moves).max(axis=0, initial=0) > 1e-9).tolist():
                column = columns.setdefault((owner, at), np.zeros(margins.size))
                column[rows] += found @ moves[:, at]
    moved = np.tensordot(
        _population_moves(margins, analysis, by_theta.shape[2]), by_theta, ([1, 2], [1, 2])
    )
    return columns | {("group", variables.group, at): own for at, own in enumerate(moved)}


def _population_moves(margins: GroupMargins, analysis: Analysis, width: int) -> Floats:
    """(parameters, T, width) the change in the mean, in the factor, and along the shape.

    Covariates and schools leave the total means and covariances all but free.
    """
    design, options, fixed = analysis.design, analysis.options, analysis.identification
    axes, factor = design.group_axes[margins.variables.group], margins.integration.factor
    size, name = len(factor), options.structure
    if design.regressors or design.responses.schools:
        name = "unstructured"
    times = wave_times(design, None if name == "unstructured" else options.wave_times)
    observed = np.ones((size, size), bool)
    structure = covariance_structure(name, design, axes, times, fixed, observed)
    # What is reported may be on another scale than the one that fixed these SDs at 1.
    sd = np.linalg.norm(factor, axis=1)
    unit = np.ones(size)
    for axis in np.flatnonzero(fixed.unit_sd[axes] & fixed.all_groups).tolist():
        unit[design.axis_dimension[axes] == design.axis_dimension[axes][axis]] = sd[axis]
    scaled = factor / unit[:, None]
    changes = structure.jacobian(structure.parameters(scaled @ scaled.T))
    inverse = np.linalg.inv(scaled)
    whitened = inverse @ changes.reshape(structure.size, size, size) @ inverse.T
    spreads = factor @ (np.tril(whitened) - whitened * np.eye(size) / 2)  # of a Cholesky factor

    means = np.eye(size)[~fixed.zero_mean[axes]]
    latent = parse_latent(options.latent)
    shapes = width - 1 - size if latent and latent.given is None else 0
    moves = np.zeros((len(means) + len(spreads) + shapes, size, width))
    moves[: len(means), :, 0] = means
    moves[len(means) : len(means) + len(spreads), :, 1 : 1 + size] = spreads
    for at in range(1, shapes + 1):
        moves[-at, :, -at] = factor[:, 0]
    return moves
