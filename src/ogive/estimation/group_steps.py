"""The last steps of a climb with many groups.

Among many small groups, some have a covariance that is nearly singular. Their parameters lie in a
curved valley, and the slowest of them would hold up every pass. In a group's moments the
likelihood is close to quadratic, so each group is moved to the maximum of that quadratic instead.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ogive.arrays import Floats
from ogive.estimation.objective import Objective, Reparameterised
from ogive.estimation.optimiser import climb
from ogive.estimation.preconditioner import Preconditioner, moment_information
from ogive.estimation.reparameterisation import Reparameterisation
from ogive.model.population.population import Population

MANY_GROUPS = 50
_CLOSE = 0.3  # standard errors, in a typical group
_SLOW = 0.5  # of the distance that a step leaves
_PATIENCE = 3  # steps without coming closer
_NEGLIGIBLE = 1e-8  # a gain in a group's log-likelihood
_FLAT, _SADDLE = 1e-6, 1e-3  # curvatures
_ESCAPE = 0.1  # SDs
_MOST_STEPS, _MOST_HALVINGS = 100, 20


def climb_by_groups(position: Objective) -> Iterator[tuple[Objective, float]]:
    """Quasi-Newton steps and, whenever those are slow, these for as long as they help."""
    close = _CLOSE * len(position.expectation.point.populations) ** 0.5
    for turn in count():
        last = np.inf
        for step, (restated, distance) in enumerate(climb(Reparameterised(position))):
            if step or not turn:
                yield (position := restated.inner), distance
            # Each turn is longer, so that quasi-Newton has its way if these steps do not help.
            if step >= 2**turn and _SLOW * last < distance < close and _applies(position):
                break
            last = distance
        else:
            return
        closest, idle = distance, 0
        while idle < _PATIENCE and (reached := _moved(position)):
            position = reached
            distance = max(float(position.gradient @ position.solve(position.gradient)), 0.0) ** 0.5
            yield position, distance
            closest, idle = (distance, 0) if distance < 0.9 * closest else (closest, idle + 1)


def _applies(position: Objective) -> bool:
    """To populations that have only means, a covariance and coefficients."""
    model = position.expectation.point.model
    return (
        len(model.families) >= MANY_GROUPS
        and not (position.correction or model.sites.are_many)
        and not any(family.latent or family.is_nested or family.gaps for family in model.families)
    )


def _moved(position: Objective) -> Objective | None:
    expectation, preconditioner = position.expectation, position.preconditioner
    assert isinstance(preconditioner, Preconditioner)
    model, step = expectation.point.model, position.solve(position.gradient)
    mapping, informations = Reparameterisation(expectation.point), moment_information(expectation)
    values = mapping.coordinates() + mapping.step(step)
    of_items = preconditioner.equivalent_moves @ step[: model.items.size]
    for group, own in enumerate(expectation.point.populations):
        span, axes = model.spans[group], model.design.group_axes[group]
        if own.family.size:
            moved = own.shifts_and_stretches() @ of_items[2 * axes.start : 2 * axes.stop]
            gradient = expectation.moment_gradients[group] - informations[group] @ moved
            values[span] = _maximum(own, gradient, informations[group])
    reached = position.moved_to(mapping.point_at(values))
    return reached if reached and reached.objective > position.objective - position.noise else None


def _maximum(start: Population, gradient: Floats, information: Floats) -> Floats:
    """The parameters at which a quadratic in the standard moments at `start` is highest."""

    def height_and_slope(own: Population) -> tuple[float, Floats]:
        change = (own.moments - start.moments) / start.units
        slope = gradient - information @ change
        return float(change @ (gradient + slope)) / 2, slope / start.units

    own, (height, slope) = start, height_and_slope(start)
    for _ in range(_MOST_STEPS):
        jacobian = own.standard_jacobian * (own.units / start.units)[:, None]
        pull = slope * start.units @ jacobian
        curvature = jacobian.T @ information @ jacobian - own.hessian_term(slope * own.units)
        sizes, directions = np.linalg.eigh(curvature)
        step = directions @ (pull @ directions / np.abs(sizes).clip(_FLAT))
        if step @ pull < _NEGLIGIBLE:
            if sizes[0] > -_SADDLE:
                return np.asarray(own.values + step)
            step = _ESCAPE * own.sd.max() * directions[:, 0]  # a variance of 0 that should grow
        for halvings in range(_MOST_HALVINGS):
            trial = own.family.at(own.values + step / 2**halvings)
            if (found := height_and_slope(trial))[0] > height:
                own, (height, slope) = trial, found
                break
        else:
            break
    return own.values
