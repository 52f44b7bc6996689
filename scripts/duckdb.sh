#!/usr/bin/env bash
# The prebuilt DuckDB library, which saves an hour of compiling.
#
#   duckdb.sh where   prints its folder: DUCKDB_LIB_DIR if that is set, else one in the user's cache
#   duckdb.sh fetch   puts the library there unless it is there already
set -euo pipefail
source "$(dirname "$0")/common.sh"

VERSION=1.5.6 # the duckdb crate 1.10506 is written for this one
NPM_VERSION=$VERSION-r.1
cached=$CACHE/duckdb-$VERSION-$(uname -m)
folder=${DUCKDB_LIB_DIR:-$cached}
[[ $folder == /* ]] || folder=$PWD/$folder # it becomes an rpath

if [[ ${1:-} == where ]]; then
  echo "$folder"
  exit
fi

library=libduckdb.so
[[ $(uname) == Darwin ]] && library=libduckdb.dylib
[[ -e $folder/$library ]] && exit
[[ $folder == "$cached" ]] || die "DUCKDB_LIB_DIR is $folder, which has no $library: unset it to have one fetched"

case $(uname -sm) in
  "Linux x86_64") package=linux-x64 release=linux-amd64 ;;
  "Linux aarch64") package=linux-arm64 release=linux-arm64 ;;
  "Darwin x86_64") package=darwin-x64 release=osx-universal ;;
  "Darwin arm64") package=darwin-arm64 release=osx-universal ;;
  *) die "there is no prebuilt DuckDB for $(uname -sm): 'cargo install --path .' compiles it" ;;
esac

from_npm() {
  have npm && npm pack --silent "@duckdb/node-bindings-$package@$NPM_VERSION" >/dev/null &&
    tar -xzf ./*.tgz --strip-components=1 "package/$library"
}

from_release() {
  curl -fsSL -o duckdb.zip "https://github.com/duckdb/duckdb/releases/download/v$VERSION/libduckdb-$release.zip" &&
    if have unzip; then unzip -q duckdb.zip "$library"; else python3 -m zipfile -e duckdb.zip .; fi
}

say "installing the DuckDB $VERSION library in $folder"
mkdir -p "$folder"
work=$(mktemp -d "$folder/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
from_npm || from_release ||
  die "could not fetch DuckDB with npm or from its GitHub release: set DUCKDB_LIB_DIR to a folder that has $library"
mv "$library" "$folder/"
