"""Serves Python clients to the Go package driver, whose protocol.go defines the lines."""

import importlib.metadata
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol

type Object = dict[str, Any]

# A library may print to the standard output, so the replies get a descriptor of their own.
replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
replies_lock = threading.Lock()


def emit(reply: Object) -> None:
    with replies_lock:
        print(json.dumps(reply), file=replies, flush=True)


def deliver(client: int, delivery: Object) -> None:
    emit({"id": client, "event": "delivered", "deliveries": [delivery]})


class Client(Protocol):
    """An open producer, consumer or app."""

    def serve(self, request: Object) -> Object: ...


def serve(package: str, openers: dict[str, Callable[[Object], Client]]) -> None:
    """Serves requests until the input ends. openers is by op."""
    # Closed clients stay here, since the C++ client's package shuts one down again when it is collected.
    clients: dict[int, Client] = {}

    def dispatch(request: Object) -> Object:
        op = request["op"]
        if op == "library":
            return {"library": importlib.metadata.version(package)}
        if op in openers:
            clients[request["id"]] = openers[op](request)
            return {}
        return clients[request["client"]].serve(request)

    def answer(request: Object) -> None:
        try:
            reply = dispatch(request)
        except Exception as error:  # noqa: BLE001 - the test judges it
            reply = {"error": f"{type(error).__name__}: {error}"}
        emit(reply | {"id": request["id"]})

    for line in sys.stdin:
        threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
    os._exit(0)
