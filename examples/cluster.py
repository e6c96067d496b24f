"""Spread a simulation and a toy study over a Dask cluster. It needs the `dask` extra.

The cluster here is two processes on this machine. For a real one, give `Client` its scheduler's address.
All the data are generated.
"""

import verosim as vs
from dask.distributed import Client, LocalCluster

sorter = vs.Classifier(
    vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25)),
    vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5)),
)

# Worker processes import this file, and must not start clusters of their own.
if __name__ == "__main__":
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        # A task carries the model and a range of blocks, and sends back counts or fits.
        rates = vs.simulate(sorter, n=100_000_000, seed=1, executor=client)
        study = vs.toys(vs.Gamma(2, rate=1), n=50, repeats=100_000, seed=1, executor=client)
    print("From generated data:", rates, study, sep="\n\n", end="\n\n")

    alone = vs.simulate(sorter, n=100_000_000, seed=1, threads=1)
    print("One thread gives the same rates, to the bit:", alone.to_dict() == rates.to_dict())
