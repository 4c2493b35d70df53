#!/bin/sh
# Writes random passwords and tokens for compose.yaml to the .env beside it, or to the file named.
set -eu

file="${1:-$(dirname "$0")/.env}"
if [ -e "$file" ]; then
  # RabbitMQ and Grafana keep the passwords that they first saw.
  echo "$file exists, and was left as it is"
  exit 0
fi

umask 077
for name in REDIS_PASSWORD RABBITMQ_PASSWORD GRAFANA_PASSWORD \
  OPERATOR_TOKEN SERVICE_TOKEN VIEWER_TOKEN; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >"$file"
echo "Wrote $file"
