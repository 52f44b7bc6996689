#!/usr/bin/env bash
# Makes sure of Rust and of a C compiler, which some crates need.
set -euo pipefail
source "$(dirname "$0")/common.sh"

have cargo || die "Rust is missing: install it from https://rustup.rs and try again"
if [[ $(uname) == Darwin ]]; then
  xcode-select -p >/dev/null 2>&1 || die "a C compiler is missing: run 'xcode-select --install' and try again"
else
  need_command cc build-essential
fi
