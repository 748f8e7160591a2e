"""Runs the C++ client, through PyPI's "rocketmq", for the Go package driver, whose protocol.go defines the lines.

The library tells less than the others: a receipt has only the offset, and a delivery has no flag, broker name or
offset ID, and only the properties that are asked for by name. Bodies end at the first zero byte.
"""

import base64
import time
from collections import Counter
from concurrent.futures import Future
from typing import Any

from rocketmq import client as library
from rocketmq.ffi import dll

from lines import Object, deliver, serve

KNOWN_PROPERTIES = ("UNIQ_KEY", "user")
CONSUME_SUCCESS, RECONSUME_LATER = 0, 1


def connect(client: Any, config: Object) -> None:
    client.set_namesrv_addr(";".join(config["nameServers"]))
    if config["accessKey"]:
        client.set_session_credentials(config["accessKey"], config["secretKey"], "ALIYUN")  # the library's own channel


def to_message(m: Object) -> Any:
    message = library.Message(m["topic"])
    message.set_body(base64.b64decode(m["body"]))
    if m["tag"]:
        message.set_tags(m["tag"])
    if m["keys"]:
        message.set_keys(m["keys"])
    for name, value in (m["properties"] or {}).items():
        message.set_property(name, value)
    return message


def from_message(m: Any) -> Object:
    properties = {name: value.decode() for name in KNOWN_PROPERTIES if (value := m.get_property(name))}
    return {
        "topic": m.topic,
        "tag": m.tags.decode(),
        "keys": m.keys.decode(),
        "properties": properties | {"reconsumed": str(m.reconsume_times)},
        "body": base64.b64encode(m.body).decode(),
        "queue": {"topic": m.topic, "id": m.queue_id},
        "offset": m.queue_offset,
        "storeMillis": m.store_timestamp,
    }


class Producer:
    def __init__(self, opened: Object) -> None:
        config = opened["config"]
        self.producer = library.Producer(config["group"], timeout=config["sendTimeoutMillis"] or None)
        connect(self.producer, config)
        dll.SetProducerInstanceName(self.producer._handle, f"producer{opened['id']}".encode())
        self.producer.start()

    def serve(self, request: Object) -> Object:
        if request["op"] == "close":
            self.producer.shutdown()
            return {}
        messages = [to_message(m) for m in request["messages"]]
        if request["mode"] == "oneway":
            self.producer.send_oneway(messages[0])
            return {}
        result = self.send(request["mode"], request["queue"], messages)
        if result.status != library.SendStatus.OK:
            raise RuntimeError(f"send status {result.status.name}")
        return {"receipt": {"offset": result.offset}}

    def send(self, mode: str, queue: Object, messages: list[Any]) -> Any:
        if mode == "batch":
            return self.producer.send_batch(messages)
        if mode == "async":
            outcome: Future[Any] = Future()
            self.producer.send_async(messages[0], outcome.set_result, outcome.set_exception)
            return outcome.result()
        if queue["topic"]:
            return self.producer.send_orderly(messages[0], queue["id"])
        return self.producer.send_sync(messages[0])


class Consumer:
    """A push consumer that fails a message as often as the message asks."""

    def __init__(self, opened: Object) -> None:
        config = opened["config"]
        self.id = opened["id"]
        self.orderly = config["app"]["orderly"]
        # An orderly consumer retries in place, and the library does not count that.
        self.attempts: Counter[tuple[int, int]] = Counter()
        self.consumer = library.PushConsumer(config["group"], orderly=self.orderly)
        connect(self.consumer, config)
        self.consumer.set_instance_name(f"consumer{self.id}")
        # The package's own subscribe() cannot fail a message: its callback raises instead of returning the status.
        library.ffi_check(dll.Subscribe(self.consumer._handle, config["topic"].encode(), config["tags"].encode()))
        self.consumer._register_callback(self.consume)
        self.consumer.start()

    def consume(self, _consumer: int, handle: int) -> int:
        message = library.RecvMessage(handle)
        deliver(self.id, from_message(message))
        time.sleep(int(message.get_property("userPauseMillis") or 0) / 1000)
        failures = int(message.get_property("userFailures") or 0)
        retries = message.reconsume_times
        if self.orderly:
            place = (message.queue_id, message.queue_offset)
            retries = self.attempts[place]
            self.attempts[place] += 1
        return CONSUME_SUCCESS if retries >= failures else RECONSUME_LATER

    def serve(self, request: Object) -> Object:
        if request["op"] != "close":
            raise NotImplementedError(f"a C++ consumer has no op {request['op']}")
        self.consumer.shutdown()
        return {}


class App:
    def __init__(self, opened: Object) -> None:
        self.producer = Producer(opened)
        self.consumer = Consumer(opened)

    def serve(self, request: Object) -> Object:
        if request["op"] == "close":
            self.consumer.serve(request)
        return self.producer.serve(request)


if __name__ == "__main__":
    serve("rocketmq", {"producer": Producer, "push": Consumer, "app": App})
