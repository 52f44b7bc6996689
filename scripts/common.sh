# shellcheck shell=bash
# What the other scripts share. Sourced, not run. Keep to Bash 3, which is what macOS has.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/icepatrol

say() { echo "icepatrol: $*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }
can_apt() { ((EUID == 0)) && have apt-get; }

apt_update() {
  [[ -n ${APT_UPDATED:-} ]] || apt-get update -qq >&2
  APT_UPDATED=1
}

apt_install() {
  say "installing $* with apt"
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Makes sure of a command, from its Debian package if we may install that.
need_command() { # command, package
  have "$1" && return
  can_apt || die "$1 is missing: install it (on Debian or Ubuntu: sudo apt-get install $2) and try again"
  apt_install "$2"
}

# Prints the name of a conda client, fetching micromamba if there is none.
conda_client() {
  local client platform
  for client in micromamba mamba conda "$CACHE/micromamba"; do
    if have "$client"; then echo "$client"; return; fi
  done
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) die "there is no micromamba for $(uname -sm): install conda and try again" ;;
  esac
  say "installing micromamba in $CACHE"
  mkdir -p "$CACHE"
  curl -fsSL -o "$client.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" ||
    die "could not download micromamba: install it or conda, and try again"
  chmod +x "$client.part"
  mv "$client.part" "$client"
  echo "$client"
}

conda_install() { # folder, package
  [[ -e $1/READY ]] && return
  local client
  client=$(conda_client)
  say "installing $2 from conda-forge in $1"
  rm -rf "$1"
  MAMBA_ROOT_PREFIX=$(dirname "$1")/.mamba "$client" create -q -y -p "$1" --override-channels -c conda-forge "$2" >&2
  touch "$1/READY"
}

new_venv() { # folder
  need_command python3 python3
  if ! python3 -c 'import ensurepip' 2>/dev/null; then
    can_apt || die "Python has no venv module: install it (on Debian or Ubuntu: sudo apt-get install python3-venv)"
    apt_install python3-venv
  fi
  python3 -m venv --clear "$1"
}

pip_install() { # folder, packages...
  "$1/bin/python" -m pip install -q --disable-pip-version-check "${@:2}"
}
