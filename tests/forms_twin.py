"""Equating and test assembly, written plainly from an item table's rows."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def curves(row, theta):
    """(categories, nodes)"""
    steps = [row[f"b{k}"] for k in range(1, 10) if row.get(f"b{k}") is not None] or [row["b"]]
    predictors = row["a"] * (np.atleast_1d(theta) - np.array(steps)[:, None])
    zero = np.zeros((1, predictors.shape[1]))
    if row.get("model") in ("gpcm", "pcm"):
        odds = np.exp(np.vstack([zero, predictors.cumsum(axis=0)]))
        return odds / odds.sum(axis=0)
    floor = row.get("c") or 0
    return -np.diff(np.vstack([zero + 1, floor + (1 - floor) * expit(predictors), zero]), axis=0)


def expected(rows, theta):
    return sum(float(np.arange(len(p)) @ p[:, 0]) for p in (curves(row, theta) for row in rows))


def top(rows):
    return sum(len(curves(row, 0.0)) - 1 for row in rows)


def true_scores(form, onto):
    chance, other = (sum(row.get("c") or 0 for row in rows) for rows in (form, onto))
    found = [0.0]
    for raw in range(1, top(form)):
        if raw <= chance:
            found.append(raw * other / chance)
        else:
            theta = brentq(lambda t, raw=raw: expected(form, t) - raw, -40, 40, xtol=1e-12)
            found.append(expected(onto, theta))
    return np.array([*found, top(onto)])


def distribution(rows, mean, sd):
    standard, total = np.linspace(-9, 9, 241), 0
    by_item = [curves(row, mean + sd * standard) for row in rows]
    for node, weight in enumerate(np.exp(-(standard**2) / 2)):
        sums = np.ones(1)
        for each in by_item:
            sums = np.convolve(sums, each[:, node])
        total = total + weight * sums
    return total / total.sum()


def observed_scores(form, onto, mean=0.0, sd=1.0):
    own, other = (distribution(rows, mean, sd) for rows in (form, onto))
    found = []
    for raw in range(len(own)):
        rank = own[:raw].sum() + own[raw] / 2
        upper = next(y for y in range(len(other)) if other[: y + 1].sum() > rank)
        found.append(upper - 0.5 + (rank - other[:upper].sum()) / other[upper])
    return np.array(found)


def information(row, theta):
    slope = (curves(row, theta + 1e-5) - curves(row, theta - 1e-5)) / 2e-5
    return (slope**2 / curves(row, theta)).sum(axis=0)
