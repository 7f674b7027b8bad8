"""Home Assistant's core with its real integrations and no web server. Its own Python runs this.

Each line of standard input is a JSON list of a method's name and its arguments, and is answered with a line of JSON.
"""

import asyncio
import json
import logging
import socket
import sys
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.setup import async_setup_component


class Core(logging.Handler):
    """As a handler, it collects what the integrations complain of."""

    def __init__(self, folder, port):
        super().__init__(logging.WARNING)
        self.folder, self.port, self.hass = folder, int(port), None
        self.warnings, self.events = [], []
        for name in "homeassistant.components", "homeassistant.helpers.template":
            logging.getLogger(name).addHandler(self)

    def emit(self, record):
        self.warnings.append(record.getMessage())

    async def start(self, config, states):
        """`states` exist before it has started, so statestream does not send them."""
        self.hass = hass = core.HomeAssistant(self.folder)
        hass.config.skip_pip = True
        loader.async_setup(hass)
        hass.config_entries = config_entries.ConfigEntries(hass, config)
        await bootstrap.async_load_base_functionality(hass)
        await async_process_ha_core_config(hass, {})
        hass.config.components.update(["http", "file_upload", "websocket_api"])
        hass.bus.async_listen("noted", lambda event: self.events.append(dict(event.data)))
        for entity, state in states.items():
            hass.states.async_set(entity, state)
        assert await async_setup_component(hass, "homeassistant", config)
        if not hass.config_entries.async_entries("mqtt"):
            await hass.config_entries.async_add(self._mqtt_entry())
        for domain in "mqtt", *config:
            assert await async_setup_component(hass, domain, config), domain
        await hass.async_start()

    def _mqtt_entry(self):
        return config_entries.ConfigEntry(
            domain="mqtt",
            title="test",
            data={"broker": "127.0.0.1", "port": self.port, "protocol": "5"},
            options={},
            version=2,
            minor_version=1,
            source="user",
            unique_id=None,
            discovery_keys=MappingProxyType({}),
            subentries_data=None,
        )

    async def stop(self, hang_up=True):
        """It leaves its connection for the end of the process to break, so that the broker sends its will."""
        self.connection = self.hass.data["mqtt"].client._mqttc.socket()
        await self.hass.async_stop()
        if hang_up:
            await self.hang_up()

    async def hang_up(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    async def set(self, entity, state):
        self.hass.states.async_set(entity, state)

    async def states(self):
        return {each.entity_id: {"state": each.state, **each.attributes} for each in self.hass.states.async_all()}

    async def service(self, domain, name, data):
        await self.hass.services.async_call(domain, name, data, blocking=True)

    async def noted(self):
        """The data of each `noted` event, which the tests' automations fire."""
        return self.events

    async def complaints(self):
        return self.warnings


async def main():
    logging.basicConfig()
    home = Core(*sys.argv[1:])
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        print(json.dumps(await getattr(home, name)(*arguments), default=str), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
