#!/usr/bin/env bash
# install.sh BINARY PREFIX: copies the binary and the DuckDB library to where the binary's rpath expects them.
set -euo pipefail
source "$(dirname "$0")/common.sh"

binary=$1 prefix=$2
mkdir -p "$prefix/bin" "$prefix/lib/icepatrol" || die "cannot write to $prefix: choose another with PREFIX=..."
for library in "$DUCKDB_LIB_DIR"/libduckdb.{so,dylib}; do
  if [[ -e $library ]]; then install -m 644 "$library" "$prefix/lib/icepatrol/"; fi
done
install -m 755 "$binary" "$prefix/bin/icepatrol"
say "installed $prefix/bin/icepatrol, and DuckDB in $prefix/lib/icepatrol"
[[ :$PATH: == *":$prefix/bin:"* ]] || say "$prefix/bin is not on your PATH: add it"
