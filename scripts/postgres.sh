#!/usr/bin/env bash
# Makes sure of a Postgres server, 15 or newer, in a place where icepatrol looks for one. Starts nothing.
set -euo pipefail
source "$(dirname "$0")/common.sh"

OLDEST=15
data=${XDG_DATA_HOME:-$HOME/.local/share}
[[ $(uname) == Darwin ]] && data="$HOME/Library/Application Support"
private=${ICEPATROL_HOME:-$data/icepatrol}/tools/postgres

usable() { # folder of programs
  [[ -x $1/initdb && -x $1/postgres ]] || return 1
  local major
  major=$("$1/postgres" --version | sed -E 's/[^0-9]*([0-9]+).*/\1/')
  ((major >= OLDEST))
}

installed() {
  local folder path
  IFS=: read -ra path <<<"$PATH"
  for folder in "${ICEPATROL_POSTGRES_BIN:-/nowhere}" "${path[@]}" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
    {/opt/homebrew,/usr/local}/opt/postgresql*/bin "$private/bin"; do
    usable "$folder" && return
  done
  return 1
}

from_apt() {
  can_apt || return 1
  apt_update
  local major settings=/etc/postgresql-common/createcluster.d
  major=$(apt-cache depends postgresql | sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p')
  ((${major:-0} >= OLDEST)) || return 1
  # Debian would otherwise create a system-wide cluster, and start it at every boot.
  mkdir -p "$settings"
  trap 'rm -f /etc/postgresql-common/createcluster.d/icepatrol.conf' EXIT
  echo 'create_main_cluster = false' >"$settings/icepatrol.conf"
  apt_install "postgresql-$major"
}

installed && exit
from_apt || conda_install "$private" postgresql=18
installed || die "no Postgres $OLDEST or newer could be installed: install one, or set ICEPATROL_POSTGRES_BIN"
