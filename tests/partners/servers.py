"""Brokers other than mosquitto, each on loopback and in a folder of its own."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.brokers import Running, accepts, free_port, wait_for

_ERLANG = "+S 1 +sbwt none"
_ACTIVEMQ = """
public class Broker {
    public static void main(String[] arguments) throws Exception {
        var broker = new org.apache.activemq.broker.BrokerService();
        broker.setUseJmx(false);
        broker.setDataDirectory("data");
        broker.addConnector("mqtt://127.0.0.1:" + arguments[0]);
        broker.start();
        broker.waitUntilStopped();
    }
}
"""
_AEDES = """
import { Aedes } from "aedes";
import { createServer } from "node:net";
createServer((await Aedes.createBroker()).handle).listen(Number(process.argv[2]), "127.0.0.1");
"""


class Server(Running):
    """A subclass's `launch` starts the processes. `needs` are the programs or files that must be installed."""

    needs = ()
    login = None

    def __init__(self, folder):
        self.folder, self.port, self.processes = Path(folder), free_port(), []
        self.url = f"mqtt://127.0.0.1:{self.port}"
        try:
            self.launch()
            wait_for(lambda: self.processes[-1].poll() is not None or accepts(self.port), what=type(self).__name__)
            assert self.processes[-1].poll() is None, (self.folder / "server.log").read_text()[-2000:]
        except BaseException:
            self.stop()
            raise

    @classmethod
    def missing(cls):
        return [each for each in cls.needs if not (shutil.which(each) or Path(each).exists())]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def spawn(self, *command, **variables):
        variables = os.environ | {key: str(value) for key, value in variables.items()}
        with (self.folder / "server.log").open("a") as log:
            command = list(map(str, command))
            self.processes.append(subprocess.Popen(command, cwd=self.folder, env=variables, stdout=log, stderr=log))

    def stop(self):
        for process in reversed(self.processes):
            process.terminate()
            process.wait()


class Nats(Server):
    needs = ("/usr/sbin/nats-server",)

    def launch(self):
        settings = [
            "server_name: test",
            f"listen: 127.0.0.1:{free_port()}",
            "jetstream { store_dir: store }",
            f"mqtt {{ listen: 127.0.0.1:{self.port}, ack_wait: 2s }}",
        ]
        self.spawn(self.needs[0], "-c", self.write("nats.conf", "\n".join(settings)))


class RabbitMq(Server):
    needs = ("/usr/lib/rabbitmq/bin/rabbitmq-server", "epmd")

    def launch(self):
        mapper = free_port()
        self.spawn("epmd", "-address", "127.0.0.1", "-port", mapper)
        settings = [
            "listeners.tcp = none",
            f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}",
            "distribution.listener.interface = 127.0.0.1",
        ]
        self.spawn(
            self.needs[0],
            HOME=self.folder,
            ERL_EPMD_PORT=mapper,
            RABBITMQ_NODENAME="test@localhost",
            RABBITMQ_DIST_PORT=free_port(),
            RABBITMQ_CONFIG_FILE=self.write("rabbitmq.conf", "\n".join(settings) + "\n"),
            RABBITMQ_ENABLED_PLUGINS_FILE=self.write("plugins", "[rabbitmq_mqtt]."),
            RABBITMQ_MNESIA_BASE=self.folder / "data",
            RABBITMQ_LOG_BASE=self.folder / "logs",
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=_ERLANG + " -kernel inet_dist_use_interface {127,0,0,1}",
        )


class ActiveMq(Server):
    needs = ("/usr/share/activemq/lib", "/usr/share/java/mqtt-client.jar", "javac")

    def launch(self):
        more = ["mqtt-client", "hawtdispatch", "hawtdispatch-transport"]
        jars = [f"{self.needs[0]}/*", *(f"/usr/share/java/{name}.jar" for name in more)]
        self.spawn("java", "-Xmx512m", "-cp", ":".join(jars), self.write("Broker.java", _ACTIVEMQ), self.port)


class Aedes(Server):
    needs = ("node", "npm")

    def launch(self):
        subprocess.run(["npm", "install", "--silent", "--prefix", self.folder, "aedes@1.2"], check=True)
        self.spawn("node", self.write("broker.mjs", _AEDES), self.port)


class Ejabberd(Server):
    needs = ("/usr/sbin/ejabberdctl", "erl")
    login = ("test@localhost", "sesame")

    def launch(self):
        settings = [
            "hosts: [localhost]",
            f"listen: [{{port: {self.port}, ip: 127.0.0.1, module: mod_mqtt}}]",
            "modules: {mod_mqtt: {max_queue: unlimited}}",
        ]
        libraries = next(Path("/usr/lib").glob("*/ejabberd-*")).parent
        self.spawn(
            *["erl", *_ERLANG.split(), "-noinput", "-mnesia", "dir", '"data"', "-s", "ejabberd"],
            *[
                "-eval",
                'ejabberd_auth:try_register(<<"test">>, <<"localhost">>, <<"sesame">>), file:write_file("up", "").',
            ],
            HOME=self.folder,
            ERL_LIBS=libraries,
            EJABBERD_CONFIG_PATH=self.write("ejabberd.yml", "\n".join(settings)),
            EJABBERD_LOG_PATH=self.folder / "ejabberd.log",
        )
        wait_for(lambda: self.processes[-1].poll() is not None or (self.folder / "up").exists(), what="ejabberd")
