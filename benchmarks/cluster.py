"""Times the parts of a run on a cluster, and estimates from them what many hosts would cost.

    ./run python benchmarks/cluster.py CAPTURE.xplane.pb [MEGABYTES]

The cluster is real, on loopback, with one worker of one thread. So the driver's part and the
worker's can be told apart, and the network and the bucket are not in the figures.
"""

import os
import sys
import time
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster
from repeated_capture import write_repeated
from tpuperf_gap import api
from tpuperf_gap.basics.wanted import Wanted
from tpuperf_gap.ingest.distant.errands import FileTask, run_errand
from tpuperf_gap.ingest.distant.parquet import pack
from tpuperf_gap.ingest.recognize import Kind
from tpuperf_gap.ingest.workers import Share, Workers

HOSTS, FEW_HOSTS = 256, 8


def core_seconds(client, folder):
    """Of the driver with its scheduler, and of the worker."""

    def now():
        return time.process_time(), *client.run(time.process_time).values()

    before = now()
    api.analyze(folder, scheduler=client.scheduler.address)
    return [after - start for start, after in zip(before, now(), strict=True)]


def main(capture, size_bytes):
    with (
        TemporaryDirectory() as scratch,
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=scratch,
        ) as cluster,
        Client(cluster) as client,
    ):
        (folder := Path(scratch, "hosts")).mkdir()
        write_repeated(capture, size_bytes, path := folder / "host0.xplane.pb")
        size_bytes = path.stat().st_size
        core_seconds(client, capture)  # for the imports
        one_host_s, _ = core_seconds(client, folder)
        for number in range(1, FEW_HOSTS):
            os.link(path, folder / f"host{number}.xplane.pb")
        few_hosts_s, worker_s = core_seconds(client, folder)
        with Workers(1) as workers:
            errand = FileTask(path, path.name, size_bytes, Kind.XPLANE, Wanted())
            parcel = pack(run_errand(errand, workers, Path(scratch), Share(1)))

    file_s, host_s = worker_s / FEW_HOSTS, (few_hosts_s - one_host_s) / (FEW_HOSTS - 1)
    parquet_bytes = sys.getsizeof(parcel)
    print(f"measured on {FEW_HOSTS} hosts of {size_bytes / 1e6:.0f} MB, in core-seconds:")
    print(f"  a worker, for each host    {file_s:6.2f}  ({file_s * 1e9 / size_bytes:.1f} per GB)")
    print(f"  the driver, for each host  {host_s:6.2f}  ({parquet_bytes / 1e3:.0f} kB of Parquet)")
    print(f"estimate for {HOSTS} such hosts, without the network:")
    for threads in (16, 64, 256):
        total_s = ceil(HOSTS / threads) * file_s + HOSTS * host_s
        print(f"  {threads:3} worker threads  {total_s:6.0f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) * 1e6 if sys.argv[2:] else 1e9)
