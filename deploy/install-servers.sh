#!/bin/sh
# Installs, from the system's package manager, the programs that `make demo` or `make test` needs.
# Usage: install-servers.sh demo|test
set -eu

# Each line: the commands that would do, the apt package, the Homebrew formula (or - for none).
needs='redis-server,valkey-server redis-server redis'
if [ "${1:?demo or test}" = test ]; then
  needs="$needs
rabbitmq-server rabbitmq-server rabbitmq
prometheus prometheus prometheus
openssl openssl openssl
amtool prometheus-alertmanager -
systemd-analyze systemd -
chromium,chromium-browser,google-chrome chromium -"
fi

PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"
apt_packages='' brew_formulae=''
while read -r commands apt_name brew_name; do
  for command in $(echo "$commands" | tr , ' '); do
    command -v "$command" >/dev/null && continue 2
  done
  apt_packages="$apt_packages $apt_name"
  [ "$brew_name" = - ] || brew_formulae="$brew_formulae $brew_name"
done <<LIST
$needs
LIST
"${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || apt_packages="$apt_packages python3-venv"
[ -n "$apt_packages" ] || exit 0

# The lists below are meant to be split into words.
# shellcheck disable=SC2086
if command -v apt-get >/dev/null; then
  echo "Installing with apt:$apt_packages"
  [ "$(id -u)" = 0 ] && as_root='' || as_root=sudo
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends $apt_packages >/dev/null
elif command -v brew >/dev/null; then
  [ -n "$brew_formulae" ] || exit 0
  echo "Installing with Homebrew:$brew_formulae"
  brew install $brew_formulae
else
  echo "Install these with your package manager, then run this again:$apt_packages" >&2
  exit 1
fi
