#!/bin/sh
# Checks the files whose tools `make test` does not install. It needs no container engine.
# On PATH: docker-compose (or docker compose), kustomize, kubernetes-validate, tally, shellcheck.
set -eu
cd "$(dirname "$0")"
scratch="$(mktemp -d)"
trap 'rm -r "$scratch"' EXIT

compose() {
  if command -v docker-compose >/dev/null; then docker-compose "$@"; else docker compose "$@"; fi
}

sh make-secrets.sh "$scratch/env" >/dev/null
compose --env-file "$scratch/env" config --quiet

kustomize build kubernetes >"$scratch/all.yaml"
kubernetes-validate --strict --quiet "$scratch/all.yaml"

# The slow checks would fetch the base image.
tally lint --slow-checks off --fail-level warning Dockerfile

shellcheck ./*.sh
echo "All valid"
