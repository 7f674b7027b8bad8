// The fastest script that we know of: MQTT.js, and an estimate for each message. Its one argument is JSON.
const mqtt = require("mqtt");
const machines = require("./machines");

const { port, source, result, status, model } = JSON.parse(process.argv[2]);
const step = machines(model);
const client = mqtt.connect(`mqtt://127.0.0.1:${port}`);

client.on("connect", () => client.subscribe(`${source}+`, { qos: 1 }, () => client.publish(status, "online")));
client.on("message", (topic, payload) => {
  const name = topic.slice(source.length);
  client.publish(result + name, JSON.stringify(step(name, JSON.parse(payload).load)));
});
