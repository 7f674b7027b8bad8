#!/bin/sh
# Writes random passwords to .env, where Compose finds them. It never overwrites that file.
set -euC
cd "$(dirname "$0")"
umask 077
for name in SERVICE_PASSWORD DEVICE_PASSWORD OPERATOR_PASSWORD DASHBOARD_TOKEN GRAFANA_PASSWORD; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "The passwords are in $PWD/.env"
