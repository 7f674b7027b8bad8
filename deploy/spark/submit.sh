#!/usr/bin/env bash
# Runs a config live on a cluster, with the driver on this machine. See docs/scaling.md.
#
#   deploy/spark/submit.sh spark://master:7077 fleet.yaml --log /shared/log --checkpoint /shared/checkpoint --shards 256
#
# Every machine needs Java, the same Python with beliefstream and its spark extra (PYSPARK_PYTHON, by default the
# python3 on PATH), and the log and the checkpoint at the same paths. The config and its files are sent along.
set -euo pipefail
master=${1:?usage: submit.sh MASTER CONFIG [options of beliefstream run]}
config=${2:?usage: submit.sh MASTER CONFIG [options of beliefstream run]}
shift 2

# On one machine, nothing need listen beyond loopback.
if [[ $master == local* ]]; then export SPARK_LOCAL_IP=${SPARK_LOCAL_IP:-127.0.0.1}; fi

exec spark-submit \
  --master "$master" \
  --deploy-mode client \
  --name beliefstream \
  --driver-memory "${DRIVER_MEMORY:-4g}" \
  --executor-memory "${EXECUTOR_MEMORY:-2g}" \
  --conf spark.driver.maxResultSize=0 \
  --conf spark.log.level=WARN \
  --conf spark.python.authenticate.socketTimeout=5min \
  --conf spark.ui.enabled=false \
  "$(dirname "$0")/driver.py" run "$config" --spark "$master" "$@"
