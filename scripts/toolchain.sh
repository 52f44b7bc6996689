#!/usr/bin/env bash
# toolchain.sh [FEATURE...]: makes sure of Rust, of a C compiler, which some crates need, and for Lance of protoc.
set -euo pipefail
source "$(dirname "$0")/common.sh"

have cargo || die "Rust is missing: install it from https://rustup.rs and try again"
if [[ $(uname) == Darwin ]]; then
  xcode-select -p >/dev/null 2>&1 || die "a C compiler is missing: run 'xcode-select --install' and try again"
else
  need_command cc build-essential
fi

# Lance imports the standard .proto files, which Debian ships apart from the compiler.
has_protoc() {
  printf 'syntax = "proto3"; import "google/protobuf/any.proto";' >"$probe/probe.proto"
  "${PROTOC:-protoc}" -I "$probe" ${PROTOC_INCLUDE:+-I "$PROTOC_INCLUDE"} -o /dev/null probe.proto 2>/dev/null
}

[[ " $* " == *[\ ,]lance[\ ,]* ]] || exit 0
probe=$(mktemp -d)
trap 'rm -r "$probe"' EXIT
if has_protoc; then
  exit 0
elif can_apt; then
  apt_install protobuf-compiler libprotobuf-dev
elif [[ $(uname) == Darwin ]] && have brew; then
  say "installing protobuf with Homebrew"
  brew install protobuf
else
  conda_install "$CACHE/protobuf" libprotobuf
fi
