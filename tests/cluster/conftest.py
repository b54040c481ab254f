import pytest


@pytest.fixture(scope="session")
def local_cluster():
    distributed = pytest.importorskip("distributed")
    # Even with no dashboard the scheduler serves HTTP, by default to every interface.
    return lambda workers: distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip


@pytest.fixture(scope="package")
def client(local_cluster):
    """Two worker processes with a thread each. Their nannies replace any that is killed."""
    import dask
    from distributed import Client

    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})  # or a nanny may go
    with patient, local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client
