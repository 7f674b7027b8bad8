"""Starts and ends Spark for a command, and finds our own errors among its."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from stream.errors import BeliefstreamError

OLDEST_JAVA = 17

_LOGGING = Path(__file__).with_name("log4j2.properties").as_uri()
_ALWAYS = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 << 20),
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
}
_UNLESS_SUBMITTED = {
    "spark.driver.maxResultSize": "0",
    "spark.driver.memory": "2g",
    "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={_LOGGING}",
    "spark.python.authenticate.socketTimeout": "5min",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
# On one machine, nothing need listen beyond loopback.
_LOCAL_ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
_OURS = re.compile(r"^stream\.[\w.]+Error: (.*)", re.MULTILINE)
_NOT_INSTALLED = re.compile(r"No module named '(\w+)")


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = f"install Java {OLDEST_JAVA} or later, such as Debian's openjdk-{OLDEST_JAVA}-jre-headless"
    if java is None:
        raise BeliefstreamError(
            f"Spark needs Java, and there is none {f'in JAVA_HOME, {home}' if home else 'on PATH'}; {advice}"
        )
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if not version or int(version[1]) < OLDEST_JAVA:
        raise BeliefstreamError(f"{java} {f'is Java {version[1]}' if version else 'does not run'}; {advice}")


@contextmanager
def spark_session(master: str, settings: Mapping[str, str] | None = None) -> Iterator[SparkSession]:
    """`settings` are the user's, and outrank ours. Under spark-submit, so do its own."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not submitted:
        check_java()
    if master.startswith("local"):
        for name, value in _LOCAL_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
    chosen = ({} if submitted else _UNLESS_SUBMITTED) | dict(settings or {})
    try:
        if not submitted:
            _start_jvm(chosen | {"spark.master": master})
        spark = SparkSession.builder.master(master).appName("beliefstream").config(map=chosen).getOrCreate()
        try:
            for name, value in _ALWAYS.items():
                set_default(spark, name, value)
            yield spark
        finally:
            spark.stop()
    except (PySparkException, Py4JError) as error:
        raise BeliefstreamError(explain(str(error), master)) from None
    finally:
        if not submitted:
            _end_jvm()


def set_default(spark: SparkSession, name: str, value: str) -> None:
    if not spark.sparkContext.getConf().contains(name):
        spark.conf.set(name, value)


def explain(error: str, master: str) -> str:
    if ours := _OURS.search(error):
        return ours[1]
    if module := _NOT_INSTALLED.search(error):
        return f"the executors' Python lacks {module[1]}; install beliefstream with its spark extra there"
    lines = [line for line in error.splitlines() if line.strip() and not re.match(r"\s+(at |\.\.\. )", line)]
    return f"Spark, at {master}: " + "\n".join(lines[:40])


def _start_jvm(settings: Mapping[str, str]) -> None:
    """Java and the workers print past Spark's log, and would spoil ours. That is shown only if Java does not start."""
    with TemporaryFile("w+", errors="replace") as said:
        output = {} if "BELIEFSTREAM_SPARK_LOG" in os.environ else {"stdout": said, "stderr": said}
        try:
            gateway = launch_gateway(SparkConf().setAll(list(settings.items())), output)
        except PySparkException:
            said.seek(0)
            raise BeliefstreamError(f"Spark did not start\n{said.read(2000)}".strip()) from None
    SparkContext._ensure_initialized(gateway=gateway)


def _end_jvm() -> None:
    """It would otherwise outlive the command by a moment, and hold its pipes open."""
    if (gateway := SparkContext._gateway) is not None:
        SparkContext._gateway = SparkContext._jvm = None
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
