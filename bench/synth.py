#!/usr/bin/env python3
"""Write Iceberg v2 tables of any size and history quickly, for benchmarks and metadata checks.

The metadata is valid (PyIceberg and DuckDB read it). Data files are sparse placeholders of the
right size, not Parquet. Needs fastavro.

    synth.py big DIR [FILES]     one table, 20 columns with statistics (default 1,000,000 files)
    synth.py fleet DIR [TABLES]  many tables of 10 snapshots and 100 files (default 1,000)
"""

import functools
import io
import json
import os
import random
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import fastavro

Json = dict[str, Any]

DAY = 86_400
MIB = 1 << 20
COLUMNS = 20
BLOCK_BYTES = 64_000

compress: Callable[[bytes], bytes] = functools.partial(zlib.compress, wbits=-15)


def field(name: str, field_id: int, kind: Any) -> Json:
    return {"name": name, "field-id": field_id, "type": kind}


def optional(name: str, field_id: int, kind: Any) -> Json:
    return field(name, field_id, ["null", kind]) | {"default": None}


def record(name: str, *fields: Json) -> Json:
    return {"type": "record", "name": name, "fields": list(fields)}


def column_map(name: str, field_id: int, key_id: int, kind: str) -> Json:
    pair = record(f"k{key_id}_v{key_id + 1}", field("key", key_id, "int"), field("value", key_id + 1, kind))
    return optional(name, field_id, {"type": "array", "logicalType": "map", "items": pair})


STATISTICS = [
    column_map("column_sizes", 108, 117, "long"),
    column_map("value_counts", 109, 119, "long"),
    column_map("null_value_counts", 110, 121, "long"),
    column_map("lower_bounds", 125, 126, "bytes"),
    column_map("upper_bounds", 128, 129, "bytes"),
]
ENTRY = record(
    "manifest_entry",
    field("status", 0, "int"),
    optional("snapshot_id", 1, "long"),
    optional("sequence_number", 3, "long"),
    optional("file_sequence_number", 4, "long"),
    field("data_file", 2, record(
        "r2",
        field("content", 134, "int"),
        field("file_path", 100, "string"),
        field("file_format", 101, "string"),
        field("partition", 102, record("r102", optional("part", 1000, "string"))),
        field("record_count", 103, "long"),
        field("file_size_in_bytes", 104, "long"),
        *STATISTICS,
    )),
)
MANIFEST_FILE = fastavro.parse_schema(record(
    "manifest_file",
    field("manifest_path", 500, "string"),
    field("manifest_length", 501, "long"),
    field("partition_spec_id", 502, "int"),
    field("content", 517, "int"),
    field("sequence_number", 515, "long"),
    field("min_sequence_number", 516, "long"),
    field("added_snapshot_id", 503, "long"),
    field("added_files_count", 504, "int"),
    field("existing_files_count", 505, "int"),
    field("deleted_files_count", 506, "int"),
    field("added_rows_count", 512, "long"),
    field("existing_rows_count", 513, "long"),
    field("deleted_rows_count", 514, "long"),
))
SCHEMA = {"type": "struct", "schema-id": 0, "fields": [
    {"id": i, "name": "part" if i == 1 else f"c{i}", "required": False, "type": "string" if i == 1 else "long"}
    for i in range(1, COLUMNS + 1)
]}
SPEC = [{"name": "part", "transform": "identity", "source-id": 1, "field-id": 1000}]
ROWS_PER_FILE = 100_000


def long(value: int) -> bytes:
    value, out = (value << 1) ^ (value >> 63), bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


def text(value: str) -> bytes:
    return long(len(raw := value.encode())) + raw


@functools.cache
def statistics(variant: int) -> bytes:
    """Encoded column statistics. The variants outspan deflate's window, so they pack like real ones."""
    rng, columns, out = random.Random(variant), range(2, COLUMNS + 1), io.BytesIO()

    def per_column(value: Callable[[], object]) -> list[Json]:
        return [{"key": column, "value": value()} for column in columns]

    fastavro.schemaless_writer(out, record("statistics", *STATISTICS), {
        "column_sizes": per_column(lambda: rng.randrange(10**4, 10**6)),
        "value_counts": per_column(lambda: ROWS_PER_FILE),
        "null_value_counts": per_column(lambda: rng.choice([0, 0, 0, rng.randrange(500)])),
        "lower_bounds": per_column(lambda: rng.randrange(10**4).to_bytes(8, "little")),
        "upper_bounds": per_column(lambda: rng.randrange(10**6, 10**7).to_bytes(8, "little")),
    })
    return out.getvalue()


def manifest_bytes(entries: list[bytes]) -> bytes:
    """An Avro container, encoded directly: a generic writer takes minutes for a million entries."""
    header = {
        "avro.schema": json.dumps(ENTRY), "avro.codec": "deflate", "schema": json.dumps(SCHEMA),
        "partition-spec": json.dumps(SPEC), "partition-spec-id": "0", "format-version": "2", "content": "data",
    }
    sync = os.urandom(16)
    out = [b"Obj\x01", long(len(header)), *(text(k) + text(v) for k, v in header.items()), b"\0", sync]
    per_block = BLOCK_BYTES // len(entries[0]) + 1
    for start in range(0, len(entries), per_block):
        block = entries[start:start + per_block]
        packed = compress(b"".join(block))
        out += [long(len(block)), long(len(packed)), packed, sync]
    return b"".join(out)


class Table:
    """A path-based (Hadoop layout) table. `file_root` is how its manifests spell its location."""

    def __init__(
        self, root: str | Path, properties: Json | None = None, file_root: str | None = None, data_files: bool = True
    ) -> None:
        self.root = Path(root).absolute()
        self.location = f"file://{self.root}"
        self.file_root = file_root or self.location
        self.data_files = data_files
        self.manifests: list[Json] = []
        self.version = 0
        self.meta: Json = {
            "format-version": 2, "table-uuid": str(uuid.uuid4()), "location": self.location,
            "last-sequence-number": 0, "last-updated-ms": int(time.time() * 1000), "last-column-id": COLUMNS,
            "current-schema-id": 0, "schemas": [SCHEMA], "default-spec-id": 0, "last-partition-id": 1000,
            "partition-specs": [{"spec-id": 0, "fields": SPEC}], "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}], "properties": properties or {},
            "current-snapshot-id": -1, "refs": {}, "snapshots": [], "snapshot-log": [], "metadata-log": [],
        }

    def put(self, name: str, content: bytes | int, days_old: float = 30) -> Path:
        """Write bytes, or a sparse file of that many bytes, under the table."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as out:
            out.truncate(content) if isinstance(content, int) else out.write(content)
        modified = time.time() - days_old * DAY
        os.utime(path, (modified, modified))
        return path

    def commit(
        self,
        files: Sequence[tuple[object, int]],
        days_old: float = 0,
        overwrite: bool = False,
        summary: Json | None = None,
    ) -> list[str]:
        """Add one snapshot with one new manifest of (partition, bytes) files; return their names."""
        snapshot_id = random.getrandbits(62)
        self.meta["last-sequence-number"] = sequence = self.meta["last-sequence-number"] + 1
        names = [f"data/part={part}/00000-{uuid.uuid4()}.parquet" for part, _ in files]
        if self.data_files:
            for name, (_, size) in zip(names, files, strict=True):
                self.put(name, size, days_old)
        added = long(1) + b"\2" + long(snapshot_id) + b"\0\0" + long(0)
        manifest = manifest_bytes([
            added + text(f"{self.file_root}/{name}") + text("PARQUET") + b"\2" + text(str(part))
            + long(ROWS_PER_FILE) + long(size) + statistics(i % 500)
            for i, (name, (part, size)) in enumerate(zip(names, files, strict=True))
        ])
        manifest_name = f"metadata/{uuid.uuid4()}-m0.avro"
        self.put(manifest_name, manifest, days_old)
        self.manifests = ([] if overwrite else self.manifests) + [{
            "manifest_path": f"{self.file_root}/{manifest_name}", "manifest_length": len(manifest),
            "partition_spec_id": 0, "content": 0, "sequence_number": sequence, "min_sequence_number": sequence,
            "added_snapshot_id": snapshot_id, "added_files_count": len(files), "existing_files_count": 0,
            "deleted_files_count": 0, "added_rows_count": ROWS_PER_FILE * len(files),
            "existing_rows_count": 0, "deleted_rows_count": 0,
        }]
        listed, list_name = io.BytesIO(), f"metadata/snap-{snapshot_id}-1-{uuid.uuid4()}.avro"
        fastavro.writer(listed, MANIFEST_FILE, self.manifests, "deflate", metadata={"format-version": "2"})
        self.put(list_name, listed.getvalue(), days_old)

        at, parent = int((time.time() - days_old * DAY) * 1000), self.meta["current-snapshot-id"]
        self.meta["snapshots"].append({
            "snapshot-id": snapshot_id, "sequence-number": sequence, "timestamp-ms": at, "schema-id": 0,
            "manifest-list": f"{self.file_root}/{list_name}",
            "summary": {"operation": "overwrite" if overwrite else "append"} | (summary or {}),
        } | ({"parent-snapshot-id": parent} if parent != -1 else {}))
        self.meta["snapshot-log"].append({"snapshot-id": snapshot_id, "timestamp-ms": at})
        self.meta["current-snapshot-id"] = snapshot_id
        self.meta["refs"]["main"] = {"snapshot-id": snapshot_id, "type": "branch"}
        return names

    def save(self) -> Self:
        """Write the next metadata file and the version hint."""
        if self.version:
            previous = f"{self.file_root}/metadata/v{self.version}.metadata.json"
            self.meta["metadata-log"].append({"metadata-file": previous, "timestamp-ms": self.meta["last-updated-ms"]})
        self.version += 1
        self.meta["last-updated-ms"] = int(time.time() * 1000)
        self.put(f"metadata/v{self.version}.metadata.json", json.dumps(self.meta).encode())
        self.put("metadata/version-hint.text", str(self.version).encode())
        return self


def sized_files(rng: random.Random, count: int, partitions: int) -> list[tuple[int, int]]:
    return [(rng.randrange(partitions), rng.choice([1, 4, 32, 250]) * MIB + rng.randrange(MIB)) for _ in range(count)]


def big(root: str | Path, files: int = 1_000_000, seed: int = 1, data_files: bool = False) -> Table:
    rng, table, commits = random.Random(seed), Table(root, data_files=data_files), 200
    for i in range(commits):
        table.commit(sized_files(rng, files // commits, 1_000), days_old=(commits - i) / 10)
    return table.save()


def fleet(root: str | Path, tables: int = 1_000, seed: int = 1) -> None:
    rng = random.Random(seed)
    for n in range(tables):
        table = Table(Path(root) / f"ns{n % 20:02}" / f"t{n:05}", data_files=False)
        for i in range(10):
            table.commit(sized_files(rng, 10, 4), days_old=10 - i)
        table.save()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in ("big", "fleet"):
        sys.exit(__doc__)
    writers: dict[str, Callable[..., object]] = {"big": big, "fleet": fleet}
    writers[sys.argv[1]](sys.argv[2], *map(int, sys.argv[3:]))
