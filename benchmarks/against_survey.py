"""The gender gap in TIMSS and PISA from plausible values, against R's survey on the same draws.

python benchmarks/against_survey.py FOLDER [--rscript PATH] [--seed N] [--runs DRAWS]

FOLDER holds timss11_g4_aut.csv, timss11_g4_aut_background.csv and pisa00_deu.csv. The draws are
conditioned on all their background variables, gaps and all.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import ogive

TIMSS = {"items": "M*", "weight": "TOTWGT", "regress": "female", "condition": "*"}
PISA = {"items": "R*", "weight": "W_FSTUWT", "replicate_method": "fay:0.5"}
PISA |= {"regress": "female + HISEI", "condition": "AGE", "missing": "HISEI=97,99 AGE=997,999"}
DESIGNS = {
    "zones": ("timss11_g4_aut", TIMSS | {"jackknife_zone": "JKCZONE", "jackknife_half": "JKCREP"}),
    "strata": ("timss11_g4_aut", TIMSS | {"strata": "JKCZONE", "cluster": "IDSCHOOL"}),
    "fay": ("pisa00_deu", PISA | {"replicate_weights": "W_FSTR*"}),
}


def main(folder: Path, rscript: str, seed: int, runs: int) -> None:
    for design, (name, options) in DESIGNS.items():
        background = folder / f"{name}_background.csv" if name.startswith("timss") else None
        fit = ogive.fit(
            folder / f"{name}.csv", persons_table=background, se=False, threads=1, **options
        )
        draws = fit.plausible_values(runs, seed=seed, threads=1)
        row = draws.regression("female").filter(term="female").row(0, named=True)
        with tempfile.TemporaryDirectory() as scratch:
            draws.save(file := Path(scratch) / "draws.csv")
            command = [rscript, Path(__file__).with_suffix(".R"), file, design]
            gap, error = map(float, subprocess.check_output(command).split())
        print(
            f"{name}, {design}: {row['n']} pupils, "
            f"gap {row['estimate']:.6f} (SE {row['estimate_se']:.6f}); "
            f"survey differs by {row['estimate'] - gap:.0e} and {row['estimate_se'] - error:.0e}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=5, help="plausible values")
    main(**vars(parser.parse_args()))
