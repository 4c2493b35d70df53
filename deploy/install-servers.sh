#!/bin/sh
# Installs, from the system's package manager, the programs that `make demo` or `make test` needs.
# Usage: install-servers.sh demo|test. The Makefile calls it, with the sbin folders on PATH.
set -eu

# Each line: the commands that would do, the apt packages that would do, and the Homebrew formula.
# A formula of - marks a program whose tests are skipped where it cannot be installed.
needs='redis-server,valkey-server redis-server,valkey-server redis'
case "${1:-}" in
  demo) ;;
  test) needs="$needs
rabbitmq-server rabbitmq-server rabbitmq
prometheus prometheus prometheus
promtool promtool,prometheus prometheus
git git git
amtool prometheus-alertmanager -
systemd-analyze systemd -
chromium,chromium-browser,google-chrome chromium -" ;;
  *) echo "Usage: $0 demo|test" >&2 && exit 2 ;;
esac

words() { echo "$1" | tr , ' '; }
has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Each item is packages:formula.
missing=''
while read -r commands packages formula; do
  for command in $(words "$commands"); do
    has "$command" && continue 2
  done
  missing="$missing $packages:$formula"
done <<LIST
$needs
LIST
"${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv:python"
if [ "$1" = test ]; then
  # What pip needs to compile libvirt's binding, for the agent's tests. No daemon comes with it.
  has cc || missing="$missing gcc:- libc6-dev:-"
  has pkg-config && pkg-config --exists libvirt || missing="$missing pkg-config:- libvirt-dev:-"
  headers='import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
  "${PYTHON:-python3}" -c "$headers" 2>/dev/null || missing="$missing python3-dev:-"
fi
[ -n "$missing" ] || exit 0

with_apt() {
  as_root apt-get update -qq -o Acquire::Languages=none
  set --
  for item in $missing; do
    for package in $(words "${item%:*}"); do
      # Ubuntu's chromium has no candidate: it is only a name for a snap.
      if LC_ALL=C apt-cache policy "$package" | grep -q 'Candidate: [0-9]'; then
        case " $* " in *" $package "*) ;; *) set -- "$@" "$package" ;; esac
        continue 2
      fi
    done
    echo "apt has no ${item%:*}" >&2
    [ "${item#*:}" = - ] || exit 1
    echo "The tests that need it are skipped until you install it" >&2
  done
  [ $# -gt 0 ] || return 0

  # The demo and the tests start private servers. The packages' own would listen on the network.
  services=''
  for package; do
    case "$package" in *-server | prometheus*)
      dpkg -s "$package" >/dev/null 2>&1 || services="$services $package" ;;
    esac
  done
  echo "Installing with apt: $*"
  as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" >/dev/null
  if has systemctl && systemctl show-environment >/dev/null 2>&1; then
    for service in $services; do
      echo "Turning off the service $service, which is not needed"
      as_root systemctl disable --now --quiet "$service"
    done
  fi
}

with_brew() {
  set --
  for item in $missing; do
    [ "${item#*:}" = - ] || set -- "$@" "${item#*:}"
  done
  [ $# -gt 0 ] || return 0
  echo "Installing with Homebrew: $*"
  brew install "$@"
}

if has apt-get; then
  with_apt
elif has brew; then
  with_brew
else
  status=0
  for item in $missing; do
    if [ "${item#*:}" = - ]; then
      echo "Some tests are skipped without ${item%%[,:]*}" >&2
    else
      echo "Install ${item%%[,:]*} with your package manager, then run this again" >&2
      status=1
    fi
  done
  exit $status
fi
