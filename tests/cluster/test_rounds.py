"""The driver, on real workers, with jobs that only add. They are local, so they pickle by value."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from ogive import InputError
from ogive.compute.threads import Workers

distributed = pytest.importorskip("distributed")

from ogive.cluster import connection  # noqa: E402
from ogive.cluster.rounds import FAN_IN, Rounds  # noqa: E402


def rounds(client, job, shards, **keywords):
    homes = connection.usable_workers(client)
    return Rounds(client, [job] * shards, (homes * shards)[:shards], **keywords)


def random_walk(size):
    def job(shard):
        """Each step depends on the last total, which the job then overwrites."""
        rng, position = np.random.default_rng(shard.number), np.zeros(size)
        for step in range(4):
            shard.show(f"step {step}")
            total = Workers(shard=shard).pooled(np.sin(position + rng.normal(size=size)))
            position += total
            total[:] = np.nan
        return shard.number, position

    return job


def wait_until_clean(client):
    def left(dask_worker):
        shards = [t.name for t in threading.enumerate() if t.name.startswith("ogive")]
        return [*shards, *dask_worker.data]

    deadline = time.monotonic() + 20
    while any((found := client.run(left)).values()):
        assert time.monotonic() < deadline, found
        time.sleep(0.05)


def test_more_shards_than_threads_sum_in_order_through_a_tree(client):
    shards = FAN_IN + 2
    results = rounds(client, random_walk(3), shards).run()
    position, generators = np.zeros(3), list(map(np.random.default_rng, range(shards)))
    for _ in range(4):
        position += sum(np.sin(position + rng.normal(size=3)) for rng in generators)
    assert [number for number, _ in results] == list(range(shards))
    np.testing.assert_allclose([own for _, own in results], [position] * shards, rtol=1e-10)


def test_a_refusal_on_one_shard_arrives_as_itself(client):
    def job(shard):
        if shard.number == 1:
            raise InputError("row 7 is wrong")
        return Workers(shard=shard).pooled(1)

    with pytest.raises(InputError, match=r"^row 7 is wrong$"):
        rounds(client, job, 3).run()


def test_a_fault_arrives_with_its_traceback(client):
    with pytest.raises(RuntimeError, match=r"(?s)in <lambda>.*ZeroDivisionError"):
        rounds(client, lambda shard: 1 / shard.number, 2).run()


def test_shards_out_of_step_are_never_summed(client):
    def job(shard):
        if shard.number:
            return Workers(shard=shard).pooled(1)
        return Workers(shard=shard).pooled(2)

    with pytest.raises(RuntimeError, match="out of step"):
        rounds(client, job, 2).run()


def test_nothing_is_left_on_the_workers_after_an_interruption_or_a_closed_client(client):
    def interrupt(status):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rounds(client, random_walk(3), 2, progress=interrupt).run()
    other = distributed.Client(client.scheduler.address, set_as_default=False)
    with pytest.raises(InputError, match="connection to the Dask scheduler is closed"):
        rounds(other, random_walk(3), 2, progress=lambda status: other.close()).run()
    wait_until_clean(client)


def test_a_replay_gives_the_same_bits(client):
    """The totals are large enough to go between the workers."""
    job, pids = random_walk(20_000), list(client.run(os.getpid).values())

    def kill(status):
        if status == "step 2":
            os.kill(pids.pop(), signal.SIGKILL)

    calm, upset = rounds(client, job, 3).run(), rounds(client, job, 3, progress=kill).run()
    assert len(pids) == 1
    np.testing.assert_array_equal([own for _, own in upset], [own for _, own in calm])
    client.wait_for_workers(2, timeout=60)
    wait_until_clean(client)


@pytest.mark.parametrize(("state", "message"), [("paused", "has paused"), (None, "lost 4 times")])
def test_workers_that_never_recover_end_the_job(client, monkeypatch, state, message):
    states = dict.fromkeys(connection.usable_workers(client), state) if state else {}
    monkeypatch.setattr("ogive.cluster.rounds.worker_states", lambda client: states)
    monkeypatch.setattr("ogive.cluster.rounds._LONGEST_PAUSE", 0.0)
    monkeypatch.setattr("ogive.cluster.rounds._LOOK_SECONDS", 0.01)
    with pytest.raises(InputError, match=message):
        rounds(client, lambda shard: time.sleep(0.1), 1).run()


def test_another_version_on_a_worker_is_refused(client, monkeypatch):
    own = os.getpid()
    monkeypatch.setattr(connection, "version", lambda name: "2.0" if os.getpid() == own else "1.0")
    with pytest.raises(InputError, match=r"has ogive 1\.0, and this is ogive 2\.0"):
        connection.usable_workers(client)
