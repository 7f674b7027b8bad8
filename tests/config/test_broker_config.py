import pytest
from pydantic import ValidationError

from stream.config.broker import Broker
from stream.errors import ConfigError


@pytest.mark.parametrize(
    ("given", "url", "tls", "path"),
    [
        ("nas", "mqtt://nas:1883", False, None),
        ("nas:1884", "mqtt://nas:1884", False, None),
        ("MQTTS://nas/", "mqtts://nas:8883", True, None),
        ("mqtt://[::1]", "mqtt://[::1]:1883", False, None),
        ("ws://nas", "ws://nas:80", False, "/mqtt"),
        ("wss://nas/in?token=hunter2", "wss://nas:443/in", True, "/in?token=hunter2"),
    ],
)
def test_urls(given, url, tls, path):
    broker = Broker.parse(given)
    assert (broker.url, broker.tls, broker.websocket_path) == (url, tls, path)
    assert "hunter2" not in repr(broker)


@pytest.mark.parametrize("password", ["hunter2", "hunter2/#?", "hunter2@x:y", "hunter2://x"])
def test_credentials_leave_the_url(password):
    broker = Broker.parse(f"mqtt://ann%20b:{password}@nas")
    assert (broker.username.get_secret_value(), broker.password.get_secret_value()) == ("ann b", password)
    assert (broker.host, broker.port) == ("nas", 1883)
    assert "hunter2" not in repr(broker) + broker.model_dump_json()


@pytest.mark.parametrize("url", ["http://a:hunter2@nas", "mqtt://a:hunter2", "mqtt://a:hunter2@", "mqtt://nas/hunter2"])
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(ConfigError) as caught:
        Broker.parse(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"password": "hunter2"}, "needs a username"),
        ({"url": "mqtt://a:hunter2@nas", "password": "hunter2"}, "give it once"),
        ({"ca": __file__}, "mqtts://"),
        ({"url": "mqtts://nas", "key": __file__}, "needs its certificate"),
        ({"url": "mqtts://nas", "ca": "absent.pem"}, "no file"),
        ({"pasword": "hunter2"}, "did you mean 'password'"),
    ],
)
def test_settings_that_disagree(settings, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        Broker.model_validate(settings)
    assert "hunter2" not in str(caught.value)
