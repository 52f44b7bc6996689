#!/usr/bin/env bash
# bench.sh BINARY [ROW ...]: runs bench/run.py with its services up, and stops them afterwards.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

services=(postgres rest minio trino)
scripts/services.sh install py "${services[@]}"
[[ $(scripts/services.sh status) == *"trino down"* ]] ||
  die "Trino is running, perhaps with the slow compiler that the tests use: stop it with 'scripts/services.sh down'"
trap 'scripts/services.sh down trino minio rest postgres' EXIT
RIG_TRINO_JIT=4 RIG_TRINO_HEAP=6G scripts/services.sh up "${services[@]}"
eval "$(scripts/services.sh env)"

"$RIG_PYTHON" bench/run.py "$1" "${BENCH_DIR:-$CACHE/bench}" "${@:2}"
