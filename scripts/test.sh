#!/usr/bin/env bash
# test.sh CARGO_FLAGS -- TEST_FLAGS: runs `cargo test` with the test services up, and stops those that it started.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

if [[ -n ${ICEPATROL_CORPUS:-} ]]; then
  [[ -d $ICEPATROL_CORPUS ]] || die "ICEPATROL_CORPUS is $ICEPATROL_CORPUS, which is not a folder"
  ICEPATROL_CORPUS=$(realpath "$ICEPATROL_CORPUS")
elif [[ -n ${CI:-} ]]; then
  die "ICEPATROL_CORPUS is not set, and CI must run the conformance tests"
else
  set -- "$@" --skip conformance
fi

if [[ -n ${CI:-} ]] || have chromedriver || can_apt; then
  need_command chromedriver chromium-driver # It brings Chromium.
else
  say "the browser tests are left out: they need chromedriver (on Debian or Ubuntu: sudo apt-get install chromium-driver)"
  set -- "$@" --skip in_a_browser
fi
scripts/services.sh install
read -ra stopped <<<"$(scripts/services.sh status | awk '$2 == "down" { printf "%s ", $1 }')"
if ((${#stopped[@]})); then trap 'scripts/services.sh down "${stopped[@]}"' EXIT; fi
scripts/services.sh up
eval "$(scripts/services.sh env)"
unset AWS_PROFILE AWS_SESSION_TOKEN "${!AWS_ENDPOINT_URL@}"
PATH=$(dirname "$RIG_PGBOUNCER"):$PATH

cargo test --no-fail-fast "$@"
[[ -n ${ICEPATROL_CORPUS:-} ]] || say "the conformance tests were left out: they need a corpus in ICEPATROL_CORPUS"
