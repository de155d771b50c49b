"""The connection that send.py and work.py share."""

import queue
import sys
from urllib.parse import urlsplit

import stomp
from stomp.utils import Frame


class Inbox:
    """Brings frames from stomp.py's thread to the main one, which may take its time over them."""

    def __init__(self) -> None:
        self._frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self.on_message = self.on_receipt = self.on_error = self._frames.put

    def on_disconnected(self) -> None:
        self._frames.put(None)

    def next(self) -> Frame:
        """Wait for a MESSAGE or a RECEIPT. Anything else ends the program with status 1."""
        frame = self._frames.get()
        if frame is None:
            sys.exit("the connection to the broker was lost")
        if frame.cmd == "ERROR":
            sys.exit(f"the broker says: {frame.headers.get('message')}")
        return frame


def connect() -> tuple[stomp.Connection12, Inbox]:
    """Connect to the URL in the program's first argument."""
    url = urlsplit(sys.argv[1] if len(sys.argv) > 1 else "stomp://127.0.0.1:61613")
    connection = stomp.Connection12(
        [(url.hostname, url.port or 61613)],
        heartbeats=(10_000, 10_000),
        auto_content_length=False,  # with a content-length, Java would get bytes and not text
    )
    inbox = Inbox()
    connection.set_listener("inbox", inbox)
    connection.connect(url.username, url.password, wait=True)
    return connection, inbox
