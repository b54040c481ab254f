"""How often is the population's shape flagged, and does the --latent that is named help?

    python benchmarks/population_shape.py [--runs 200] [--seed 1]

Sound panels are fitted `runs` times, and the others a tenth as often. Growth is 0.3 from the first
wave to the second, and their correlation is 0.7, or 0.65 under the log-normal trait.
"""

import argparse
from collections import Counter

import numpy as np
from symptom_panels import Panel

import ogive
from ogive.diagnostics.population_shape import flagged_shape

RATINGS, SURVEY = (-0.8, 0.0, 0.8), {"weight": "weight", "cluster": "school"}
SOUND = {
    "2,000 persons, 2 waves, 8 binary items": Panel(2000, 2, 8),
    "200 persons, 2 waves, 8 binary items": Panel(200, 2, 8),
    "600 persons, 4 waves, 5 hard ratings, dropout": Panel(600, 4, 5, (0.8, 1.6), 2.0, 0.15),
    "600 persons, 2 waves, 6 ratings, dependent repeats": Panel(600, 2, 6, RATINGS, repeat_sd=1),
    "800 persons in 40 schools, 2 arms, weights": Panel(
        800, 2, 8, clusters=40, options={"group": "arm", **SURVEY}
    ),
    "1,000 persons, 1 wave, 20 ratings": Panel(1000, 1, 20, RATINGS),
}
SHAPED = {
    "30% at the floor, 2 waves": Panel(2000, 2, 8, floor=0.3),
    "5% at the floor, 2 waves": Panel(2000, 2, 8, floor=0.05),
    "20% at the floor, 4 waves, dropout": Panel(1000, 4, 5, (0.8, 1.6), 2.0, 0.15, floor=0.2),
    "log-normal, 2 waves": Panel(2000, 2, 8, trait="log-normal"),
    "log-normal, 4 waves, dropout": Panel(1000, 4, 5, RATINGS, dropout=0.15, trait="log-normal"),
}


def headline(fit):
    return fit.growth["change"][0], fit.correlations["correlation"][0]


def main(runs, seed):
    rng = np.random.default_rng(seed)
    print("| sound panels | flagged |\n|---|---|")
    for name, panel in SOUND.items():
        fits = (ogive.fit(panel.draw(rng)[0], se=False, **panel.keywords) for _ in range(runs))
        print(f"| {name} | {np.mean([bool(flagged_shape(fit)) for fit in fits]):.1%} |", flush=True)

    print(
        "\n| population | named | refits converged | growth | correlation |"
        + "\n"
        + "|---" * 5
        + "|"
    )
    for name, panel in SHAPED.items():
        named, converged, values = Counter(), 0, []
        for _ in range(max(runs // 10, 1)):
            data = panel.draw(rng)[0]
            again = fit = ogive.fit(data, se=False, **panel.keywords)
            named[(latent := flagged_shape(fit)) or "nothing"] += 1
            if latent:
                again = ogive.fit(data, latent=latent, se=False, **panel.keywords)
                converged += again.converged
            values.append([headline(fit), headline(again)])
        counts = ", ".join(f"{latent} {count}" for latent, count in named.most_common())
        moves = " | ".join(f"{old:.2f} → {new:.2f}" for old, new in np.mean(values, axis=0).T)
        print(f"| {name} | {counts} | {converged} | {moves} |", flush=True)

    panel, covered = Panel(1000, 2, 8, (0.8,), floor=0.3), []
    for _ in range(runs):
        fit = ogive.fit(panel.draw(rng)[0], latent="floor", **panel.keywords)
        rows = (
            (fit.population, "floor_share"),
            (fit.growth, "change"),
            (fit.correlations, "correlation"),
        )
        found, error = np.array([table[name, f"{name}_se"].row(0) for table, name in rows], float).T
        covered.append(np.abs(found - [0.3, 0.3, 0.7]) < 1.96 * error)
    shares = ", ".join(f"{share:.1%}" for share in np.mean(covered, axis=0))
    print(f"\n--latent floor, 8 hard binary items. Share, growth and correlation covered: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
