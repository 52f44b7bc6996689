"""Starts a fresh database and real workers, and times each scan from its request until its last job ends."""

import json
import os
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psycopg

T = TypeVar("T")


@dataclass
class Bench:
    binary: Path
    folder: Path


@dataclass
class Scan:
    seconds: float
    worker_cpu: float
    postgres_cpu: float

    @property
    def cpu(self) -> float:
        return self.worker_cpu + self.postgres_cpu


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def report(what: str, figure: str, target: str = "", met: bool = True) -> None:
    verdict = f"  [{'met' if met else 'MISSED'}: {target}]" if target else ""
    print(f"  {what:<56} {figure}{verdict}", flush=True)


def check_equal(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(f"{what} disagrees: icepatrol has {ours}, and it has {theirs}")


def cpu_seconds(pid: int) -> float:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except FileNotFoundError:
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def machine_cpu_seconds() -> float:
    """Returns the time for which all cores together have been busy."""
    user, nice, system, _idle, _iowait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


class Deployment:
    def __init__(self, bench: Bench, url: str) -> None:
        self.bench, self.url = bench, url
        self.connection = psycopg.connect(url, autocommit=True)
        self.workers: list[subprocess.Popen[bytes]] = []
        self.environment = os.environ | {"ICEPATROL_DATABASE_URL": url, "ICEPATROL_LOG": "error"}

    def run(self, *arguments: str) -> str:
        return subprocess.check_output([self.bench.binary, *arguments], env=self.environment, text=True)

    def row(self, query: str, *arguments: object) -> Any:
        return self.connection.execute(query, arguments or None).fetchone()

    def value(self, query: str, *arguments: object) -> Any:
        return self.row(query, *arguments)[0]

    def add(self, source: object, name: str = "lake", options: dict[str, str] | None = None) -> None:
        self.row("SELECT icepatrol.add_catalog(%s, %s, 'default', %s)", name, str(source), json.dumps(options or {}))

    def start_workers(self, count: int = 1, *flags: str) -> None:
        command = [str(self.bench.binary), "worker", "--scanner-enabled", "false", *flags]
        self.workers += [subprocess.Popen(command, env=self.environment) for _ in range(count)]
        while self.value("SELECT count(*) FROM icepatrol.workers") < len(self.workers):
            if any(worker.poll() is not None for worker in self.workers):
                raise SystemExit("a worker has exited")
            time.sleep(0.05)
        time.sleep(0.3)

    def stop_workers(self) -> None:
        for worker in self.workers:
            worker.terminate()
            worker.wait()
        self.workers = []

    def peak_mib(self) -> float:
        lines = Path(f"/proc/{self.workers[0].pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def request(self, target: str | None, tier: str) -> int:
        """Queues a scan as `icepatrol scan --quick` and `--deep` do, and returns the request id."""
        return int(self.value("SELECT icepatrol_private.request_scan(%s, %s)", target, tier))

    def wait(self, request: int | None = None) -> None:
        """Waits for the jobs of a request, or for every job."""
        jobs = f"icepatrol_private.jobs WHERE {f'request_id = {request}' if request else 'true'}"
        began = time.perf_counter()
        while self.value(f"SELECT EXISTS (SELECT FROM {jobs} AND (state = 'queued' OR lease_until IS NOT NULL))"):
            time.sleep(max(0.002, (time.perf_counter() - began) / 50))
        if error := self.value(f"SELECT min(error) FROM {jobs}"):
            raise SystemExit(f"a job failed: {error}")

    def apply(self, target: str, kind: str | None = None) -> int:
        """Has the workers plan and apply a kind, or whatever is advised, and returns the number of plans."""
        plans = self.value("SELECT ARRAY(SELECT icepatrol.plan_maintenance(%s, %s))", target, kind)
        if plans:
            self.wait()
            ready = "icepatrol.plans WHERE plan_id = ANY (%s) AND state = 'planned'"
            self.row(f"SELECT count(icepatrol.apply_plan(plan_id)) FROM {ready}", plans)
            self.wait()
        return len(plans)

    def cpu(self) -> tuple[float, float]:
        backends = self.value("SELECT array_agg(pid) FROM pg_stat_activity WHERE datname = current_database()")
        return sum(cpu_seconds(worker.pid) for worker in self.workers), sum(map(cpu_seconds, backends))

    def scan(self, tier: str = "quick", target: str | None = None) -> Scan:
        return self.measure(lambda: self.wait(self.request(target, tier)))

    def measure(self, work: Callable[[], object]) -> Scan:
        before = self.cpu()
        seconds, _ = timed(work)
        after = self.cpu()
        return Scan(seconds, after[0] - before[0], after[1] - before[1])

    def totals(self) -> tuple[int, ...]:
        """Returns the totals of files, bytes and small files, which every peer is also asked for."""
        sums = self.row("SELECT sum(data_files), sum(data_bytes), sum(small_files) FROM icepatrol.table_health")
        return tuple(map(int, sums))


@contextmanager
def deployment(bench: Bench) -> Iterator[Deployment]:
    server, name = os.environ["RIG_POSTGRES_URL"], f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        deployed = Deployment(bench, f"{server.rsplit('/', 1)[0]}/{name}")
        try:
            deployed.run("migrate")
            yield deployed
        finally:
            deployed.stop_workers()
            deployed.connection.close()
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
