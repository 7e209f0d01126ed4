import pytest

from roost.base.errors import UserError
from roost.config import Config
from roost.config.broker_url import Endpoint, broker_endpoints, listeners

PRIVATE = "\nBROKER_NETWORK_IS_PRIVATE = true"
ENDPOINTS = {
    "mqtts://head.example.org": Endpoint("head.example.org", 8883, True),
    "mqtts://192.0.2.7:443/": Endpoint("192.0.2.7", 443, True),
    "mqtt://localhost": Endpoint("localhost", 1883, False),
    "mqtt://127.0.0.2:5": Endpoint("127.0.0.2", 5, False),
    "mqtt://[::1]:5": Endpoint("::1", 5, False),
    "mqtt://broker" + PRIVATE: Endpoint("broker", 1883, False),
}


@pytest.mark.parametrize(("text", "endpoint"), ENDPOINTS.items())
def test_a_url_is_read_and_written(text, endpoint):
    assert broker_endpoints(Config.from_text(f"BROKER_URL = {text}")) == [endpoint]
    assert broker_endpoints(Config.from_text(f"BROKER_URL = {endpoint}{PRIVATE}")) == [endpoint]


@pytest.mark.parametrize("host", ["broker", "192.0.2.7", "localhost.example.org", "127.example.org", "[::]"])
def test_plain_text_is_refused_beyond_loopback(host):
    with pytest.raises(UserError, match="in plain text"):
        broker_endpoints(Config.from_text(f"BROKER_URL = mqtt://{host}"))


@pytest.mark.parametrize("separator", [",", " ", " , "])
def test_a_clustered_broker_is_a_list_of_servers(separator):
    config = Config.from_text(f"BROKER_URL = mqtts://a{separator}mqtt://[::1]:5")
    assert broker_endpoints(config) == [Endpoint("a", 8883, True), Endpoint("::1", 5, False)]


def test_plain_text_is_not_offered_to_an_open_network():
    with pytest.raises(UserError, match="in plain text"):
        listeners(Config.from_text("MOSQUITTO_LISTEN = mqtts://:8883 mqtt://:1883"))


@pytest.mark.parametrize(
    "url",
    [
        "head:8883",
        "http://head",
        "mqtts://",
        "mqtts://head:0",
        "mqtts://head:port",
        "mqtts://me:pw@head",
        ",",
        "mqtts://a, b",
    ],
)
def test_what_is_no_brokers_url_is_refused(url):
    with pytest.raises(UserError, match="is not valid"):
        broker_endpoints(Config.from_text(f"BROKER_URL = {url}"))
