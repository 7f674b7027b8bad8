#!/bin/sh
# Hashes the passwords from the environment, then becomes the broker. Run it from the folder above this one.
set -eu
umask 077
printf '%s\n' "beliefstream:$SERVICE_PASSWORD" "device:$DEVICE_PASSWORD" "operator:$OPERATOR_PASSWORD" >data/passwords.new
mosquitto_passwd -U data/passwords.new
mv -f data/passwords.new data/passwords
cp config/acl data/acl
# Started as root, mosquitto changes to its own user before it reads these.
if [ "$(id -u)" = 0 ]; then chown -R mosquitto data; fi
exec mosquitto -c config/mosquitto.conf
