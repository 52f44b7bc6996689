#!/usr/bin/env bash
# Checks the shell and Python files. `make lint` adds the Rust ones.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

RUFF=0.17.8 MYPY=2.5.0
tools=$CACHE/ruff-$RUFF-mypy-$MYPY
if [[ ! -e $tools/READY ]]; then
  say "installing ruff and mypy in $tools"
  new_venv "$tools"
  pip_install "$tools" "ruff==$RUFF" "mypy==$MYPY"
  touch "$tools/READY"
fi
if ! have shellcheck; then
  if can_apt; then apt_install shellcheck; else conda_install "$CACHE/shellcheck" shellcheck; fi
  PATH=$PATH:$CACHE/shellcheck/bin
fi

find . -path ./target -prune -o \( -name '*.sh' -o -path ./.ci/run \) -exec shellcheck {} +
"$tools/bin/ruff" check
find . \( -path ./target -o -path ./tests -o -name '.?*' \) -prune -o -name '*.py' -exec "$tools/bin/mypy" {} +
