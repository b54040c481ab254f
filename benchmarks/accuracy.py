"""How close is ml to exact quadrature, and to the truth under dropout?

python benchmarks/accuracy.py [--seed 1]
"""

import argparse

import numpy as np
from measuring import largest_gap
from workload_files import workload

import ogive


def main(seed):
    _, frame, _, options = workload("panel3", seed)
    fit, exact = (
        ogive.fit(frame, method=method, drift="keep", **options) for method in ("ml", "exact")
    )
    for name in ("mean", "covariance"):
        ours, theirs = (np.array(getattr(f.calibration.groups[0], name)) for f in (fit, exact))
        print(f"panel3, largest gap in a {name}: {np.abs(ours - theirs).max():.5f}")
    names = ["a", "b", "c", "b1", "b2", "b3"]
    errors = [f"{name}_se" for name in names]
    known = exact.items[errors].to_numpy()
    gap = largest_gap(fit.items[names], exact.items[names], known)
    print(f"panel3, largest gap in an item parameter: {gap:.4f} SE")
    print(
        f"panel3, largest gap in an item's SE: {largest_gap(fit.items[errors], known, known):.2%}"
    )

    _, frame, truth, options = workload("dropout", seed)
    population = ogive.fit(frame, **options).population
    for (wave, mean, error), true in list(
        zip(population["wave", "mean", "mean_se"].rows(), truth["mean"], strict=True)
    )[1:]:
        print(f"dropout, wave {wave}: {mean:.3f} for {true:.1f} ({(mean - true) / error:+.1f} SE)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
