"""Set up a private environment, then run the demo or the tests. Needs only Python.

python run.py demo [options of ogive demo]
python run.py test [options of pytest]
python run.py oldest [options of pytest]    the tests, on the oldest declared dependencies
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PIP = ["pip", "install", "--quiet"]
UV_OLDEST = ["uv", "pip", "install", "--quiet", "--resolution", "lowest-direct"]  # pip cannot
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each core has a process
# task: its environment, the steps that fill it, the module to run, and where
TASKS = {
    "demo": (".venv", [[*PIP, "--editable", "."]], ["ogive", "demo"], Path.cwd()),
    "test": (".venv", [[*PIP, "--editable", ".[dev]"]], PYTEST, ROOT),
    "oldest": (
        ".venv-oldest",
        [[*PIP, "uv"], [*UV_OLDEST, "--editable", ".[dev]"]],
        PYTEST,
        ROOT,
    ),
}


def main(task="", *arguments):
    if task not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036  (this file runs before pip can say so)
        sys.exit("ogive needs Python 3.11 or later.")
    name, steps, module, folder = TASKS[task]
    environment = ROOT / name
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, project = environment / f"{task}.installed", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != project:
        print(f"Installing into {environment} ...", flush=True)
        # An installed version is kept if it still qualifies, which would hide a lowered floor.
        venv.create(environment, with_pip=True, symlinks=os.name != "nt", clear=task == "oldest")
        for step in steps:
            if failure := subprocess.call([python, "-m", *step], cwd=ROOT):
                return failure
        stamp.write_bytes(project)
    variables = (ONE_THREAD if module is PYTEST else {}) | os.environ
    return subprocess.call([python, "-m", *module, *arguments], cwd=folder, env=variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
