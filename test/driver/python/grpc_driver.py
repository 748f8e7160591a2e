"""Runs the Python gRPC client for the Go package driver, whose grpc.go describes the clients."""

import base64
from collections import Counter
from typing import Any

import rocketmq as library
from rocketmq.grpc_protocol import FilterType

from lines import Object, deliver, serve

AWAIT_SECONDS = 5


def configuration(config: Object) -> Any:
    options = {"request_timeout": millis // 1000} if (millis := config["sendTimeoutMillis"]) else {}
    return library.ClientConfiguration(config["endpoint"], library.Credentials(), **options)


def subscription(config: Object) -> Object:
    if sql := config["app"]["sql"]:
        return {config["topic"]: library.FilterExpression(sql, FilterType.SQL)}
    return {config["topic"]: library.FilterExpression(config["tags"])}


def to_message(m: Object) -> Any:
    message = library.Message()
    message.topic = m["topic"]
    message.body = base64.b64decode(m["body"])
    if m["tag"]:
        message.tag = m["tag"]
    for key in m["keys"].split():
        message.keys = key  # the setter adds
    if m["messageGroup"]:
        message.message_group = m["messageGroup"]
    if m["dueMillis"]:
        message.delivery_timestamp = m["dueMillis"] // 1000
    for name, value in (m["properties"] or {}).items():
        message.add_property(name, value)
    return message


def from_message(m: Any) -> Object:
    if m.corrupted:
        raise ValueError(f"the library finds the digest of {m.message_id} wrong")
    return {
        "topic": m.topic,
        "tag": m.tag,
        "keys": " ".join(m.keys),
        "properties": m.properties,
        "body": base64.b64encode(m.body).decode(),
        "messageGroup": m.message_group,
        "messageId": m.message_id,
        "attempt": m.delivery_attempt,
    }


class Producer:
    """It is its own transaction checker."""

    def __init__(self, opened: Object) -> None:
        self.id = opened["id"]
        self.producer = library.Producer(configuration(opened["config"]), (opened["config"]["topic"],), self)
        self.producer.startup()

    def check(self, message: Any) -> Any:
        deliver(self.id, from_message(message))
        commit = message.properties["userCheckedDecision"] == "commit"
        return library.TransactionResolution.COMMIT if commit else library.TransactionResolution.ROLLBACK

    def serve(self, request: Object) -> Object:
        match request["op"]:
            case "send":
                receipt = self.send(to_message(request["messages"][0]))
                return {"receipt": {"messageId": receipt.message_id, "recallHandle": receipt.recall_handle}}
            case "recall":
                return {"receipt": {"messageId": self.producer.recall_message(request["topic"], request["handle"])}}
            case "close":
                self.producer.shutdown()
                return {}
            case op:
                raise NotImplementedError(f"a producer has no op {op}")

    def send(self, message: Any) -> Any:
        decision = message.properties.get("userDecision")
        if decision is None:
            return self.producer.send(message)
        transaction = self.producer.begin_transaction()
        receipt = self.producer.send(message, transaction)
        if decision == "commit":
            transaction.commit()
        elif decision == "rollback":
            transaction.rollback()
        return receipt


class Simple:
    def __init__(self, opened: Object) -> None:
        config = opened["config"]
        self.held: Object = {}
        self.consumer = library.SimpleConsumer(
            configuration(config), config["group"], subscription(config), AWAIT_SECONDS
        )
        self.consumer.startup()

    def serve(self, request: Object) -> Object:
        invisible = request["millis"] // 1000
        match request["op"]:
            case "receive":
                messages = self.consumer.receive(request["count"], invisible) or []
                self.held |= {m.message_id: m for m in messages}
                return {"deliveries": [from_message(m) for m in messages]}
            case "ack":
                self.consumer.ack(self.held[request["handle"]])
            case "changeInvisible":
                self.consumer.change_invisible_duration(self.held[request["handle"]], invisible)
            case "close":
                self.consumer.shutdown()
            case op:
                raise NotImplementedError(f"a simple consumer has no op {op}")
        return {}


class Push:
    """It is its own listener."""

    def __init__(self, opened: Object) -> None:
        config = opened["config"]
        self.id = opened["id"]
        self.seen: Counter[str] = Counter()
        self.consumer = library.PushConsumer(configuration(config), config["group"], self, subscription(config))
        self.consumer.startup()

    def consume(self, message: Any) -> Any:
        deliver(self.id, from_message(message))
        self.seen[message.message_id] += 1
        failed = self.seen[message.message_id] <= int(message.properties.get("userFailures", 0))
        return library.ConsumeResult.FAILURE if failed else library.ConsumeResult.SUCCESS

    def serve(self, request: Object) -> Object:
        if request["op"] != "close":
            raise NotImplementedError(f"a push consumer has no op {request['op']}")
        self.consumer.shutdown()
        return {}


if __name__ == "__main__":
    serve("rocketmq-python-client", {"producer": Producer, "simple": Simple, "push": Push})
