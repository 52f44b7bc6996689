"""Counts the storage requests of each kind of scan and operation, on a table that PyIceberg wrote to MinIO."""

import os
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

import boto3
import pyarrow as pa
from harness import Bench, check_equal, deployment, report
from pyiceberg.catalog.sql import SqlCatalog
from relay import Relay

COMMITS, ORPHANS = 20, 10
KINDS = ["LIST", "GET", "HEAD", "PUT", "POST", "DELETE"]


def append(table: Any, number: int) -> None:
    table.append(pa.table({"id": pa.array(range(100 * number, 100 * number + 100), pa.int64())}))


def count(bench: Bench) -> None:
    """The table is in a SQL catalog, and has one data file and one manifest for each commit."""
    endpoint, bucket, prefix = os.environ["RIG_MINIO_ENDPOINT"], os.environ["RIG_S3_BUCKET"], uuid.uuid4().hex
    s3, relay = boto3.client("s3", endpoint_url=endpoint), Relay(0)
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, deployment(bench) as deployed:
        uri = f"sqlite:///{folder}/catalog.db"
        # Without a region, PyArrow would ask AWS for the bucket's.
        options = {"s3.endpoint": endpoint, "s3.region": os.environ["AWS_REGION"]}
        catalog = SqlCatalog("lake", uri=uri, warehouse=f"s3://{bucket}/{prefix}", **options)
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", pa.schema({"id": pa.int64()}))
        for number in range(COMMITS - 1):
            append(table, number)
        deployed.add(uri, options=relay.options)
        deployed.start_workers(1, "--allow-apply")

        def counted(what: str, work: Callable[[], object]) -> None:
            relay.kinds.clear()
            work()
            report(what, ", ".join(f"{relay.kinds[kind]} {kind}" for kind in KINDS if relay.kinds[kind]))

        def apply(kind: str) -> None:
            deployed.apply("lake", kind)
            check_equal(kind, deployed.value("SELECT state FROM icepatrol.plans WHERE kind = %s", kind), "applied")

        counted(f"first quick scan, of {COMMITS - 1} commits", deployed.scan)
        append(table, COMMITS)
        counted("quick scan after one more", deployed.scan)
        counted("unchanged", deployed.scan)
        counted("deep scan", lambda: deployed.scan("deep"))
        counted("rewrite_manifests", lambda: apply("rewrite_manifests"))
        counted("compact_small_files", lambda: apply("compact_small_files"))
        for setting, value in [("snapshot_retention_days", "0"), ("snapshot_min_keep", "1")]:
            deployed.run("policy", "set", setting, value)
        counted("expire_snapshots", lambda: apply("expire_snapshots"))

        # MinIO takes a replica's time from this header, which is the only way to upload an old file.
        def backdate(request: Any, **_: object) -> None:
            request.headers["X-Minio-Source-Mtime"] = "2020-01-01T00:00:00Z"

        s3.meta.events.register("before-sign.s3.PutObject", backdate)
        data = table.location().removeprefix(f"s3://{bucket}/") + "/data"
        for _ in range(ORPHANS):
            s3.put_object(Bucket=bucket, Key=f"{data}/{uuid.uuid4()}.parquet", Body=b"stray")
        counted(f"cleanup_orphans, of {ORPHANS}", lambda: apply("cleanup_orphans"))
        rows = catalog.load_table("db.t").scan().to_arrow().num_rows
        check_equal("PyIceberg", deployed.value("SELECT data_records FROM icepatrol.table_health"), rows)
