"""A trial in schools with known truth, to which each complication can be added."""

import numpy as np
from generated import answers
from scipy.special import expit

GROWTH, EFFECT = 0.5, 0.4  # over two years: in the control arm, and what the other arm adds


def trial(
    seed, persons=600, schools=40, school_sd=0.0, drift=0.0, floor=0.0, leaving=False, spread=0.0
):
    """Three waves a year apart, give or take `spread`. Schools are randomised within four strata.

    θ starts at N(0, 1) in both arms, and z has a coefficient of 0.4. q0 drifts by `drift` SDs a
    wave. With `leaving`, those whose θ has fallen leave more often, and w makes up for them.
    Returns the answers, and θ (persons, waves) with NaN for the share `floor`.
    """
    rng = np.random.default_rng(seed)
    school = np.arange(persons) % schools
    arm, z = school % 2, rng.normal(size=persons)
    years = np.arange(3) * (1 + spread * rng.uniform(-1, 1, (persons, 3)))
    theta = 0.4 * z[:, None] + (GROWTH + EFFECT * arm[:, None]) * years / 2
    theta += np.sqrt(0.59 - school_sd**2) * rng.normal(size=(persons, 1))
    theta += school_sd * rng.normal(size=(schools, 1))[school]
    theta += years * 0.2 * rng.normal(size=(persons, 1)) + 0.5 * rng.normal(size=(persons, 3))
    theta += years * school_sd / 3 * rng.normal(size=(schools, 1))[school]
    eta = theta[..., None] - np.linspace(-0.5, 1, 6)
    eta[..., 0] += drift * np.arange(3)
    in_class = rng.random(persons) < floor
    eta[in_class] = -np.inf
    stays = expit(1.2 + np.diff(theta, axis=1) * ~in_class[:, None]) if leaving else np.ones((1, 2))
    weight = np.cumprod(np.c_[np.ones(persons), np.broadcast_to(1 / stays, (persons, 2))], axis=1)
    seen = np.cumprod(np.c_[np.ones(persons), rng.random((persons, 2)) < stays], axis=1) > 0
    own = {"z": z, "arm": arm, "school": school, "stratum": school // 2 % 4}
    data = answers(rng, 1.6 * eta, cuts=(-1.0, 1.0)).with_columns(
        **{name: values.repeat(3) for name, values in own.items()},
        years=years.ravel(),
        w=weight.ravel(),
    )
    return data.filter(seen.ravel()), np.where(in_class[:, None], np.nan, theta)
