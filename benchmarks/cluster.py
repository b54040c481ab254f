"""What a cluster adds to an iteration: rounds, bytes and time, with a projection for 100 workers.

python benchmarks/cluster.py
"""

import logging
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import ogive
from ogive.cluster import rounds
from ogive.cluster.connection import usable_workers
from ogive.compute.threads import Workers

ROUNDS = 40
MANY = 100
LINK = 125e6  # bytes a second: 1 Gbit
DESIGNS = {
    "ml, 60 items": ({"items": 60}, {}),
    "ml, 2,000 items": ({"items": 2000}, {}),
    "ml, 6 waves of 30": ({"items": 30, "waves": 6}, {"repeats": "independent"}),
    "pairwise, 6 waves of 30": ({"items": 30, "waves": 6}, {"method": "pairwise"}),
    "cadem, 60 items": ({"items": 60, "model": "probit"}, {"method": "cadem"}),
}


def time_a_round(client: Client, shards: int) -> tuple[float, float]:
    """Wall seconds, and CPU seconds of the client and scheduler, with no work between rounds."""

    def job(shard):
        for _ in range(ROUNDS + 1):
            shard.show("round")
            Workers(shard=shard).pooled(np.ones(1000))

    stamps, homes = [], (usable_workers(client) * shards)[:shards]

    def stamp(status):
        stamps.append((time.perf_counter(), time.process_time()))

    rounds.Rounds(client, [job] * shards, homes, stamp).run()
    wall, cpu = np.diff(stamps, axis=0).T
    return float(np.median(wall)), float(cpu.mean())


def traffic(client: Client, design: dict, options: dict) -> tuple[float, float, int]:
    """Rounds and bytes of totals in each iteration, and the rounds of a whole fit with errors."""
    logs = []

    class Logged(rounds.Rounds):
        def run(self):
            logs.append(self.log)
            return super().run()

    plain, rounds.Rounds = rounds.Rounds, Logged
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "answers.parquet")
        ogive.simulate(persons=2000, **design).data.sort("person").write_parquet(file)
        counts = []
        for stated in ({"max_iterations": 2, "se": False}, {"se": False}, {}):
            fit = ogive.fit(file, scheduler=client, progress=False, **options, **stated)
            size = sum(len(total.value) for total in logs[-1])
            counts.append((fit.convergence.iterations, len(logs[-1]), size))
    rounds.Rounds = plain
    iterations, more_rounds, more_bytes = np.subtract(counts[1], counts[0])
    return more_rounds / iterations, more_bytes / iterations, counts[2][1]


def main() -> None:
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", memory_limit=0,
                           dashboard_address=None, scheduler_kwargs=local,
                           silence_logs=logging.CRITICAL)  # fmt: skip
    print(
        "| shards | workers | ms a round | of that, CPU of client and scheduler |\n"
        + "|---" * 4
        + "|"
    )
    times, moved = {}, {}
    with cluster, Client(cluster) as client:
        for shards, workers in ((1, 1), (2, 2), (4, 4), (8, 8), (MANY, 8)):
            cluster.scale(workers)
            client.wait_for_workers(workers)
            times[shards] = wall, cpu = time_a_round(client, shards)
            print(f"| {shards} | {workers} | {1e3 * wall:.0f} | {1e3 * cpu:.0f} |", flush=True)
            if workers == 2:
                moved = {name: traffic(client, *case) for name, case in DESIGNS.items()}

    levels = math.ceil(math.log(MANY, rounds.FAN_IN))
    latency = times[MANY][1] + levels * times[2][0]
    copies = levels * rounds.FAN_IN + 4 + MANY  # up the tree, to the client and back, and out
    print(
        f"\nWith {MANY} workers a round is taken to cost {1e3 * latency:.0f} ms: the CPU time for "
        f"{MANY} shards, and a two-worker round for each of the tree's {levels} levels. Each total "
        f"crosses a 1 Gbit link {copies} times in turn, as if one worker served all the rest.\n"
    )
    print(f"| fit | rounds in all | rounds an iteration | kB an iteration | s on {MANY} workers |")
    print("|---" * 5 + "|")
    for name, (count, size, whole) in moved.items():
        seconds = count * latency + copies * size / LINK
        print(f"| {name} | {whole} | {count:.1f} | {size / 1e3:,.0f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
