"""Benchmarks scans of many small tables, and the delay before a requested scan starts."""

import statistics
import tempfile
import time
from pathlib import Path

import peers
import tables
from harness import Bench, Deployment, Scan, check_equal, deployment, machine_cpu_seconds, report, timed
from relay import Relay

FOUND = "SELECT sum(data_files), sum(orphan_files) FROM icepatrol.table_health"


def profile(scan: Scan) -> str:
    return f"{scan.seconds:.2f} s (CPU: worker {scan.worker_cpu:.1f} s, Postgres {scan.postgres_cpu:.1f} s)"


def small_tables(bench: Bench) -> None:
    """Takes the median of three runs, each on a new database and worker."""
    root, runs = tables.fleet(bench), []
    for _ in range(3):
        seconds, theirs = timed(lambda: peers.pyiceberg(sorted(root.glob("*/*"))))
        with deployment(bench) as deployed:
            deployed.add(root)
            deployed.start_workers()
            runs.append((seconds, deployed.scan(), deployed.scan()))
            check_equal("PyIceberg", deployed.totals(), theirs)
            unchanged = deployed.value("SELECT count(*) FROM icepatrol.jobs WHERE note = 'unchanged'")
            check_equal("the unchanged tables", unchanged, 1_000)
    their_seconds, first, again = zip(*runs, strict=True)
    seconds = statistics.median(their_seconds)
    report("PyIceberg on 1,000 tables, on every core", f"{seconds:.1f} s")
    for what, scans, target in [("first scan", first, 5), ("unchanged", again, 20)]:
        scan = sorted(scans, key=lambda scan: scan.seconds)[1]
        ratio = seconds / scan.seconds
        report(what, f"{profile(scan)} = {ratio:.1f}x", f"{target}x", ratio >= target)


def deep_scans(bench: Bench) -> None:
    count = 2_000
    with deployment(bench) as deployed:
        deployed.add(tables.two_snapshots(bench, count))
        deployed.start_workers()
        scan = deployed.scan("deep")
        check_equal("the tables' writer", deployed.row(FOUND), (10 * count, count))
    each = scan.cpu / count * 1000
    report("deep scan of 2,000 tables", f"{profile(scan)} = {each:.1f} ms each", "10 ms", each <= 10)


def cycle_cost(bench: Bench, count: int) -> tuple[float, float, float]:
    """Runs two scheduled cycles. Returns the CPU milliseconds for each table in both, and the worker's peak MiB."""
    root, costs = tables.two_snapshots(bench, count), []
    with deployment(bench) as deployed:
        deployed.add(root)
        deployed.run("policy", "set", "max_tables_per_cycle", str(count))
        deployed.start_workers()

        def cycle() -> None:
            deployed.row("SELECT icepatrol_private.start_cycle(ticked_at, now(), 0) FROM icepatrol_private.deployment")
            deployed.wait()

        for what in ["first, deep", "unchanged"]:
            scan = deployed.measure(cycle)
            costs.append(scan.cpu / count * 1000)
            report(f"a cycle over {count:,} tables: {what}", f"{profile(scan)} = {costs[-1]:.2f} ms each")
        check_equal("the tables' writer", deployed.row(FOUND), (10 * count, count))
        check_equal("the cycles", deployed.value("SELECT count(*) FROM icepatrol.jobs WHERE kind = 'scan'"), 2 * count)
        return costs[0], costs[1], deployed.peak_mib()


def compare_cycles(bench: Bench) -> None:
    """The small fleet takes seconds and the machine's speed drifts, so it runs twice before the large and after."""
    small = [cycle_cost(bench, 2_000) for _ in range(2)]
    *large, memory = cycle_cost(bench, 100_000)
    small += [cycle_cost(bench, 2_000) for _ in range(2)]
    for position, what in enumerate(["first", "unchanged"]):
        ratio = large[position] / statistics.mean(costs[position] for costs in small)
        report(f"cost for each table, over that among 2,000: {what}", f"{ratio:.2f}", "1.2", ratio <= 1.2)
    report("peak resident memory", f"{memory:.0f} MiB", "512 MiB", memory <= 512)


def whole_cycle(bench: Bench) -> None:
    """The tables are in memory. On a disk the small fleet would stay in the page cache, and the large one might not."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        compare_cycles(Bench(bench.binary, Path(folder)))


def apply_to_many(bench: Bench) -> None:
    """Removes one orphan from each table with one command."""
    seconds = {}
    for count in (250, 1_000):
        root = tables.two_snapshots(bench, count)
        orphans = [table / tables.ORPHAN for table in root.glob("*/*")]
        for orphan in orphans:
            if not orphan.exists():
                orphan.hardlink_to(next(orphan.parent.iterdir()))
        with deployment(bench) as deployed:
            deployed.run("scan", str(root), "--name", "lake")
            seconds[count], _ = timed(lambda: deployed.run("apply", "lake", "cleanup_orphans", "--yes"))
            check_equal("the orphans left", (sum(map(Path.exists, orphans)), deployed.row(FOUND)), (0, (10 * count, 0)))
            listings = deployed.value("SELECT count(*) - 1 FROM icepatrol.jobs WHERE kind = 'discover'")
        figure = f"{seconds[count]:.1f} s, {listings} listing of the catalog"
        report(f"cleanup_orphans on {count:,} tables", figure, "1 listing", listings == 1)
    ratio = seconds[1_000] / seconds[250]
    report("four times the tables", f"{ratio:.1f} times as long", "4.8", ratio <= 4.8)


def slow_storage(bench: Bench) -> None:
    count = 200
    source, relay = tables.in_bucket(bench, "latency", count, 10, 10), Relay(0.02)

    def rate(workers: int, *flags: str) -> float:
        with deployment(bench) as deployed:
            deployed.add(source, options=relay.options)
            deployed.start_workers(workers, *flags)
            busy, own = machine_cpu_seconds(), time.process_time()
            scan = deployed.scan()
            proxy = time.process_time() - own
            others = machine_cpu_seconds() - busy - scan.cpu - proxy
            check_equal("the tables' writer", deployed.totals()[0], 100 * count)
            if not flags:
                report("the default worker's scan", profile(scan))
                report("CPU of the proxy, and of MinIO with all else", f"{proxy:.1f} s, {others:.1f} s")
                relay.paths.clear()
                deployed.scan()
                reads = sum(relay.reads(".avro"))
                report("manifests read when nothing has changed", str(reads), "0", reads == 0)
            return count / scan.seconds

    one, four, default = rate(1, "--concurrency", "1"), rate(4, "--concurrency", "1"), rate(1)
    report("one worker at --concurrency 1", f"{one:.1f} tables/s")
    report("four such workers", f"{four:.1f} tables/s = {four / one:.1f}x", "3.2x", four >= 3.2 * one)
    report("one default worker", f"{default:.1f} tables/s = {default / one:.1f}x", "12x", default >= 12 * one)


def start_delay(deployed: Deployment, what: str) -> None:
    delays = []
    for n in range(100):
        request = deployed.value("SELECT icepatrol.scan_now(%s)", f"lake.ns{n % 20:02}.t{n:05}")
        deployed.wait(request)
        query = """SELECT date_part('epoch', started_at - requested_at) * 1000
                   FROM icepatrol_private.jobs JOIN icepatrol_private.requests USING (request_id)
                   WHERE request_id = %s AND kind = 'scan'"""
        delays.append(deployed.value(query, request))
        time.sleep(0.02)
    p95 = statistics.quantiles(delays, n=20)[-1]
    report(f"Scan-now to job start, {what}", f"p95 {p95:.1f} ms", "22 ms", p95 <= 22)


def scan_now(bench: Bench) -> None:
    with deployment(bench) as deployed:
        deployed.add(tables.fleet(bench))
        deployed.start_workers()
        deployed.scan()
        start_delay(deployed, "idle")

        # Deep scans of the same catalog. It takes 40,000 for over 10,000 to be waiting throughout.
        deployed.connection.execute(
            """INSERT INTO icepatrol_private.jobs (kind, catalog_id, table_id, priority, tier)
               SELECT 'scan', catalog_id, table_id, 2, 'deep'
               FROM generate_series(1, 50) round, icepatrol_private.tables
               WHERE table_name >= 't00200' ORDER BY round; NOTIFY icepatrol_wake"""
        )
        start_delay(deployed, "behind 10,000 jobs")
        check_equal("the backlog", deployed.value("SELECT queued_jobs > 10000 FROM icepatrol.scan_status"), True)


def beside_a_huge_table(bench: Bench) -> None:
    with deployment(bench) as deployed:
        deployed.add(tables.fleet(bench))
        deployed.start_workers()
        alone = deployed.scan().seconds
    with deployment(bench) as deployed:
        deployed.add(tables.fleet(bench))
        for name in ["huge1", "huge2", "huge3"]:
            deployed.add(tables.big(bench, 1_000_000), name)
        deployed.start_workers()
        for name in ["huge1", "huge2", "huge3"]:
            deployed.request(name, "deep")
        time.sleep(1)
        beside = deployed.scan(target="lake").seconds
        running = "SELECT count(*) FROM icepatrol.jobs WHERE state = 'running' AND catalog LIKE 'huge%'"
        check_equal("the deep scans that still run", deployed.value(running), 3)
        rest, _ = timed(deployed.wait)
        figure = f"{beside:.1f} s / {alone:.1f} s = {beside / alone:.1f}"
        report("1,000 tables beside three deep scans, over alone", figure, "2", beside <= 2 * alone)
        report("those three scans of a million files", f"{1 + beside + rest:.1f} s")
        report("peak resident memory", f"{deployed.peak_mib():.0f} MiB", "512 MiB", deployed.peak_mib() <= 512)
