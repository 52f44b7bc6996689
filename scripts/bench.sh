#!/usr/bin/env bash
# bench.sh BINARY [ROW ...]: runs bench/run.py with its services up, and stops them afterwards.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

services=(postgres rest minio trino spark)
scripts/services.sh install py zamboni "${services[@]}"
[[ $(scripts/services.sh status) == *"trino down"*"spark down"* ]] ||
  die "Trino or Spark is running, perhaps with the tests' slow compiler: stop them with 'scripts/services.sh down'"
trap 'scripts/services.sh down spark trino minio rest postgres' EXIT
RIG_JIT=4 RIG_TRINO_HEAP=6G RIG_SPARK_HEAP=14g scripts/services.sh up "${services[@]}"
eval "$(scripts/services.sh env)"

PYTHONPATH=tests/fixtures "$RIG_PYTHON" bench/run.py "$1" "${BENCH_DIR:-$CACHE/bench}" "${@:2}"
