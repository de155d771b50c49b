"""A small client of Spillway's native protocol, which docs/protocol.md describes.

It does one thing at a time and does not reconnect: after an error, connect again.
"""

import contextlib
import enum
import itertools
import os
import socket
import struct
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import msgpack

Frame = enum.IntEnum(
    "Frame", "HELLO WELCOME PING REQUEST REPLY FAILURE PUBLISH CONFIRM WANT REFUSAL DELIVER CREDIT ACK"
)
HEADER = struct.Struct(">IB")
BATCH_COST = 256
IDLE_CREDIT = 2048
TEXT, USUAL_PRIORITY = 1, 4


class BrokerError(Exception):
    """The broker's code and reason."""


@dataclass
class Message:
    id: str
    body: bytes
    redeliveries: int
    tag: int
    size: int


class Connection:
    def __init__(self, host: str, port: int) -> None:
        self.links: dict[int, Producer | Consumer] = {}
        self._numbers = itertools.count(1)
        self._reply: dict[str, Any] | None = None
        self._writing = threading.Lock()
        self._socket = socket.create_connection((host, port), timeout=10)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self.write(Frame.HELLO, {"version": 1})
        heartbeat = self._await_reply()["heartbeat_ms"] / 1000
        self._socket.settimeout(3 * heartbeat)
        # On a thread, so that a long job does not look like a dead worker.
        threading.Thread(target=self._ping, args=[heartbeat], daemon=True).start()

    def open(self, link: "Producer | Consumer", op: str, destination: str) -> tuple[int, dict[str, Any]]:
        """Open a link, and return its number and the broker's reply."""
        number = next(self._numbers)
        self.links[number] = link
        self.write(Frame.REQUEST, {"id": number, "op": op, "link": number, "destination": destination})
        return number, self._await_reply()

    def write(self, frame: Frame, head: object = None, messages: bytes = b"") -> None:
        payload = b"" if head is None else msgpack.packb(head) + messages
        with self._writing:
            self._socket.sendall(HEADER.pack(len(payload), frame) + payload)

    def read(self) -> None:
        """Wait for one frame, and pass it to whom it concerns."""
        length, frame = HEADER.unpack(self._read_exactly(HEADER.size))
        if frame == Frame.PING:
            return
        values = msgpack.Unpacker(max_buffer_size=length)
        values.feed(self._read_exactly(length))
        head = values.unpack()
        if isinstance(head, list):  # a confirm or a delivery
            self.links[head[0]].take(head[1:], values)
        elif error := head.get("error"):  # a failure, a refusal, or the reply to a failed request
            raise BrokerError(f"{error['code']}: {error['reason']}")
        else:
            self._reply = head

    def _await_reply(self) -> dict[str, Any]:
        while self._reply is None:
            self.read()
        reply, self._reply = self._reply, None
        return reply

    def _read_exactly(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise ConnectionError("the broker closed the connection")
        return data

    def _ping(self, interval: float) -> None:
        with contextlib.suppress(OSError):  # read reports it
            while True:
                time.sleep(interval)
                self.write(Frame.PING)


class Producer:
    def __init__(self, connection: Connection, destination: str) -> None:
        self._connection, self._stream = connection, os.urandom(16)
        self._seq = self._confirmed = self._credit = 0
        self._link, reply = connection.open(self, "produce", destination)
        self._credit += reply.get("credit", 0)

    def send(self, text: str, dedup_key: str | None = None) -> None:
        """Send a persistent text message, and return once the broker has confirmed it."""
        message = msgpack.packb([text.encode(), TEXT, *[None] * 7, dedup_key])
        cost = len(message) + BATCH_COST
        if self._credit < cost:
            self._connection.write(Frame.WANT, [self._link, cost, 0])
        while self._credit < cost:
            self._connection.read()
        envelope = [self._stream, self._seq, 1, time.time_ns() // 1000, USUAL_PRIORITY, True]
        self._connection.write(Frame.PUBLISH, [self._link, envelope], message)
        self._seq += 1
        self._credit -= cost
        while self._confirmed < self._seq:
            self._connection.read()
        if self._credit > IDLE_CREDIT:  # it may now be idle for long
            self._connection.write(Frame.WANT, [self._link, 0, self._credit - IDLE_CREDIT])
            self._credit = IDLE_CREDIT

    def take(self, confirm: list[Any], _: msgpack.Unpacker) -> None:
        self._confirmed, credit = confirm
        self._credit += credit


class Consumer:
    def __init__(self, connection: Connection, destination: str, prefetch: int = 16) -> None:
        self._connection = connection
        self._buffer: deque[Message] = deque()
        self._link, _ = connection.open(self, "consume", destination)
        connection.write(Frame.CREDIT, [self._link, prefetch, 1 << 20])

    def receive(self) -> Message:
        while not self._buffer:
            self._connection.read()
        return self._buffer.popleft()

    def ack(self, message: Message) -> None:
        """Settle a message, and make room for another."""
        self._connection.write(Frame.ACK, [self._link, message.tag, 1])
        self._connection.write(Frame.CREDIT, [self._link, 1, message.size])

    def take(self, delivery: list[Any], messages: msgpack.Unpacker) -> None:
        first_tag, redeliveries, mask, _, (stream, seq, count, *_) = delivery
        offsets = [i for i in range(mask.bit_length()) if mask >> i & 1] or range(count)
        for tag, offset in enumerate(offsets, first_tag):
            start = messages.tell()
            body = messages.unpack()[0]
            size = messages.tell() - start
            self._buffer.append(Message(f"ID:{stream.hex()}:{seq + offset}", body, redeliveries, tag, size))
