"""Time a process, find the largest gap, and record a table for the manual."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

RESULTS = Path(__file__).resolve().with_name("results.toml")
GENERATE = RESULTS.parents[1] / "docs" / "generate.py"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak

    def __str__(self):
        return (
            f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), peak {self.gigabytes:.2f} GB"
        )


def cost_of(*command, **keywords):
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **keywords)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} ended with status {os.waitstatus_to_exitcode(status)}.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def largest_gap(ours, theirs, unit=1.0):
    """Over the values that `theirs` has. NaN if one of ours, or its unit, is missing."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    gaps = np.abs(ours - theirs) / np.asarray(unit, float)
    return gaps[np.broadcast_to(~np.isnan(theirs), gaps.shape)].max()


def table(headings, rows, write):
    """Print rows as they come. With `write`, record them and rewrite the manual's page."""
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    if write:  # so that unknown headings are refused before a long run
        recorded(RESULTS.read_text("utf-8"), lines, "", "")
    print(*lines, sep="\n")
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    if write:
        words = [Path(sys.argv[0]).name, *(word for word in sys.argv[1:] if word != "--write")]
        text = recorded(RESULTS.read_text("utf-8"), lines, shlex.join(words), hardware())
        RESULTS.write_text(text, "utf-8")
        subprocess.run([sys.executable, GENERATE], check=True)


def recorded(text, lines, command, machine):
    """The results, with a new table and origin for the one whose table has the same headings."""
    old = re.compile(rf"^{re.escape(lines[0])}\n(\|.*\n)*", re.M)
    if (found := len(old.findall(text))) != 1:
        raise SystemExit(f"{RESULTS.name} has {found} tables with these headings.")
    table = "".join(f"{line}\n" for line in lines)
    origin = f"commands = {json.dumps([command])}\nhardware = {json.dumps(machine)}\n"

    def renewed(result):
        result = re.sub(r"(?m)^commands = .*\n(hardware = .*\n)?", lambda _: origin, result)
        return old.sub(lambda _: table, result)

    results = re.split(r"(?m)^(?=\[\[result]])", text)
    return "".join(renewed(result) if old.search(result) else result for result in results)


def hardware():
    # Imported late, since a timed child's peak memory starts from this process's.
    from ogive.compute.threads import available_cores

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {available_cores()} cores"
