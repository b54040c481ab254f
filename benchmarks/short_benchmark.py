"""How well 100 of 5,000 questions rank new language models, by the way that they were chosen.

python benchmarks/short_benchmark.py [--seed N] [--runs N] [--model NAME] [--no-clusters]

Thirty models calibrate the questions of leaderboard.py, and thirty others answer the short forms.
The figures are Kendall's τ with their true θ, and with their accuracy on all the questions.
"""

import argparse
import time

import numpy as np
import polars as pl
from leaderboard import Board, draw, fitted
from scipy.special import expit, logit
from scipy.stats import kendalltau, norm, zscore

import ogive

LENGTH, MODELS, RANDOM_FORMS = 100, 30, 3


def most_informative(answers: np.ndarray, names: list[str]) -> pl.DataFrame:
    """By a 2PL at plain maximum likelihood, given each model's standardised logit of accuracy.

    Where the likelihood has no peak, a slope stops at 10.
    """
    theta = zscore(logit(answers.mean(axis=1)))
    design, values = np.column_stack([theta, np.ones(len(theta))]), np.zeros((len(names), 2))
    for _ in range(60):
        chance = expit(values @ design.T)
        hessian = np.einsum("in,np,nq->ipq", chance * (1 - chance), design, design) + 0.01 * np.eye(
            2
        )
        step = np.linalg.solve(hessian, ((answers.T - chance) @ design)[..., None])[..., 0]
        values += step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        values /= np.maximum(np.abs(values[:, :1]) / 10, 1)
    slope, intercept = values.T
    chance = expit(np.outer(slope, norm.ppf(np.linspace(0.01, 0.99, 50))) + intercept[:, None])
    best = np.argsort(slope**2 * (chance * (1 - chance)).mean(axis=1))[-LENGTH:]
    items = [names[at] for at in best]
    return pl.DataFrame({"item": items, "a": slope[best], "b": -intercept[best] / slope[best]})


def run(rng: np.random.Generator, board: Board, model: str, clustered: bool) -> dict[str, list]:
    theta = rng.normal(size=2 * MODELS)
    answers, names = draw(rng, theta, board)
    new = pl.DataFrame(dict(zip(names, answers[MODELS:].T, strict=True)))
    fit = fitted(answers[:MODELS], names, model, clustered)
    form = ogive.select(fit, LENGTH)
    plain = most_informative(answers[:MODELS], names)
    usable = fit.items.drop_nulls("b")["item"].to_list()
    random = [rng.choice(usable, LENGTH, replace=False).tolist() for _ in range(RANDOM_FORMS)]
    scores = {
        "selected": [ogive.load(form).score(new[form["item"].to_list()], threads=1)["theta"]],
        "random": [fit.score(new[own], threads=1)["theta"] for own in random],
        "random, by accuracy": [new[own].sum_horizontal() for own in random],
        "most informative": [
            ogive.load(plain).score(new[plain["item"].to_list()], threads=1)["theta"]
        ],
    }
    truths = theta[MODELS:], answers[MODELS:].mean(axis=1)
    return {
        name: [np.mean([kendalltau(each, truth).statistic for each in own]) for truth in truths]
        for name, own in scores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--model", default="2pl")
    parser.add_argument("--tasks", type=int, default=20)
    parser.add_argument("--task-sd", type=float, default=0.4)
    parser.add_argument("--no-clusters", action="store_true")
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    board = Board(persons=MODELS, items=5000, tasks=given.tasks, task_sd=given.task_sd)
    runs = [run(rng, board, given.model, not given.no_clusters) for _ in range(given.runs)]
    print(f"{given.runs} runs, {time.process_time():.0f} s of CPU: {board}")
    selected = np.array([each["selected"] for each in runs])
    for name in runs[0]:
        own = np.array([each[name] for each in runs])
        gap, error = (selected - own).mean(axis=0), (selected - own).std(axis=0) / len(own) ** 0.5
        figures = zip(("θ", "accuracy"), own.mean(axis=0), gap, error, strict=True)
        print(f"{name:20}", *(f"{n} {x:.3f} (less by {g:.3f} ± {e:.3f})" for n, x, g, e in figures))


if __name__ == "__main__":
    main()
