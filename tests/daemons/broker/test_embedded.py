import asyncio
import socket

import aiomqtt
import pytest
from amqtt.plugins.authentication import AnonymousAuthPlugin

from roost.config import Config
from roost.daemons.broker import embedded

INBOX = "roost/a/main/+/+"
FROM_B = "roost/a/main/b/main"


@pytest.fixture
async def serve(tmp_path):
    for login in ("pool", "a", "b"):
        (tmp_path / login).write_text(f"secret of {login}\n")
    tasks = []

    def start(settings=""):
        listener = socket.create_server(("127.0.0.1", 0))
        config = Config.from_text(f"LOGINS_DIR = {tmp_path}\n{settings}")
        tasks.append(asyncio.create_task(embedded.serve(config, listener)))
        return listener.getsockname()[1]

    yield start
    for task in tasks:
        task.cancel()


def client(port, login, secret=None):
    return aiomqtt.Client("127.0.0.1", port, username=login, password=secret or f"secret of {login}")


async def take(receiver, count):
    async with asyncio.timeout(10):
        return [(await anext(receiver.messages)).payload for _ in range(count)]


def publish_packet(topic, payload):
    body = len(topic).to_bytes(2) + topic.encode() + payload
    return bytes([0x30, len(body)]) + body


async def test_messages_of_any_size_arrive_in_order(serve):
    port, payloads = serve(), [bytes([size % 251]) * size for size in (0, 1, 127, 128, 16_384, 3 << 20, 2)]
    async with client(port, "a") as receiver, client(port, "b") as sender:
        await receiver.subscribe(INBOX)
        await sender.publish("roost/other/main/b/main", b"not for a")
        for payload in payloads:
            await sender.publish(FROM_B, payload)
        assert await take(receiver, len(payloads)) == payloads


async def test_routes_follow_subscriptions(serve):
    port = serve()
    async with client(port, "a") as receiver, client(port, "b") as sender:
        for payload, change in [
            (b"1", receiver.subscribe),
            (b"2", receiver.unsubscribe),
            (b"3", receiver.subscribe),
        ]:
            await change(INBOX)
            await sender.publish(FROM_B, payload)
            await sender.subscribe("unused")  # Answered only after the message has been dealt with.
        assert await take(receiver, 2) == [b"1", b"3"]


@pytest.mark.parametrize(("login", "secret"), [("a", "wrong"), (None, None), ("../pool", "secret of pool")])
async def test_a_login_needs_its_secret(serve, login, secret):
    with pytest.raises(aiomqtt.MqttError):
        async with aiomqtt.Client("127.0.0.1", serve(), username=login, password=secret):
            pass


async def test_nothing_is_forwarded_before_a_login(serve):
    port = serve()
    async with client(port, "a") as receiver, client(port, "b") as sender:
        await receiver.subscribe(INBOX)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(publish_packet(FROM_B, b"unknown"))
        writer.write_eof()
        await reader.read()
        writer.close()
        await sender.publish(FROM_B, b"known")
        assert await take(receiver, 1) == [b"known"]


async def test_an_oversized_packet_ends_the_connection(serve):
    reader, writer = await asyncio.open_connection("127.0.0.1", serve())
    writer.write(b"\x10\xff\xff\xff\x7f")
    assert await reader.read() == b""
    writer.close()


async def test_in_a_shared_pool_a_login_keeps_to_its_own_topics(serve):
    port = serve("SHARED_POOL = true")
    async with client(port, "a") as receiver, client(port, "b") as sender:
        await receiver.subscribe(INBOX)
        assert all(code.is_failure for code in await sender.subscribe([(INBOX, 0), ("#", 0)]))
        await sender.publish("roost/a/main/c/main", b"as c, by amqtt", qos=1)
        await sender.publish("roost/a/main/c/main", b"as c")
        await sender.publish(FROM_B, b"as b", qos=1)
        assert await take(receiver, 1) == [b"as b"]


async def test_a_login_with_a_will_is_refused_and_its_will_is_not_sent(serve):
    port, will = serve("SHARED_POOL = true"), aiomqtt.Will("roost/a/main/c/main", b"as c")
    async with client(port, "a") as receiver, client(port, "b") as sender:
        await receiver.subscribe(INBOX)
        with pytest.raises(aiomqtt.MqttCodeError, match="Not authorized"):
            async with aiomqtt.Client("127.0.0.1", port, username="b", password="secret of b", will=will):
                pass
        await sender.publish(FROM_B, b"as b", qos=1)
        assert await take(receiver, 1) == [b"as b"]


async def test_nobody_is_admitted_if_amqtt_admits_without_the_login_plugin(serve, monkeypatch):
    monkeypatch.setattr(embedded, "PLUGINS", (AnonymousAuthPlugin, embedded.TopicPlugin))
    reader, writer = await asyncio.open_connection("127.0.0.1", serve())
    writer.write(b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01x")
    assert await reader.read(4) == b""
    writer.close()


async def test_logins_keep_to_their_topics_if_amqtt_permits_everything(serve, monkeypatch):
    async def permit(*_, **__):
        return True

    monkeypatch.setattr(embedded.TopicPlugin, "topic_filtering", permit)
    port, to_b = serve("SHARED_POOL = true"), "roost/b/main/a/main"
    async with client(port, "a") as a, client(port, "b") as b:
        await a.subscribe(INBOX)
        assert not any(code.is_failure for code in await b.subscribe([("#", 0), ("roost/b/main/+/+", 0)]))
        await b.publish("roost/a/main/c/main", b"as c", qos=1, retain=True)
        await b.publish(FROM_B, b"for a", qos=1)
        assert await take(a, 1) == [b"for a"]
        await a.publish(to_b, b"for b")
        assert await take(b, 1) == [b"for b"]
