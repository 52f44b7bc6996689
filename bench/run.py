#!/usr/bin/env python3
"""Runs icepatrol and its peers on the same tables, checks that they agree, and prints each figure by its target.

    run.py BINARY FOLDER [ROW ...]

FOLDER keeps the generated tables between runs. `make bench` starts the services that this needs.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path

import clustering
import compaction
import database
import equality
import fleet
import large
import pages
import storage_requests
import streaming
from harness import Bench

ROWS: dict[str, Callable[[Bench], None]] = {
    "million": large.million,
    "real": large.real_writer,
    "commit": large.small_commit,
    "ten-million": large.ten_million,
    "check": large.check_against_deep_scan,
    "orphans": large.orphan_removal,
    "snapshots": large.many_snapshots,
    "compaction": compaction.against_peers,
    "copy": compaction.large_row_groups,
    "compaction-large": compaction.ten_gigabytes,
    "cluster": clustering.against_peers,
    "cluster-large": clustering.ten_gigabytes,
    "cluster-upkeep": clustering.upkeep,
    "upserts": streaming.upserts,
    "spark-stream": streaming.spark_stream,
    "watch": streaming.idle_watch,
    "fleet": fleet.small_tables,
    "fleet-deep": fleet.deep_scans,
    "cycle": fleet.whole_cycle,
    "fleet-apply": fleet.apply_to_many,
    "latency": fleet.slow_storage,
    "scan-now": fleet.scan_now,
    "mixed": fleet.beside_a_huge_table,
    # Imported only now, since a process that has loaded pylance must not fork.
    "lance": lambda bench: importlib.import_module("lance_appends").against_pylance(bench),
    "requests": storage_requests.count,
    "views": database.views,
    "pages": pages.dashboard,
    "queue": database.queue,
    # Last, since Spark's tasks run on for a while after it is stopped.
    "equality": equality.twenty_million_keys,
}


def main(arguments: list[str]) -> None:
    if len(arguments) < 2 or not set(arguments[2:]) <= set(ROWS):
        sys.exit(f"{__doc__}\nRows: {' '.join(ROWS)}")
    for row in arguments[2:] or ROWS:
        print(f"\n{row}", flush=True)
        ROWS[row](Bench(Path(arguments[0]).absolute(), Path(arguments[1]).absolute()))


if __name__ == "__main__":
    main(sys.argv[1:])
