"""Send each line of the input to the queue "orders". Usage: send.py [stomp://HOST:PORT]"""

import sys

from broker import connect

connection, inbox = connect()
sent = 0
for line in sys.stdin:
    connection.send("/queue/orders", line.removesuffix("\n"), persistent="true", receipt=str(sent))
    inbox.next()  # the receipt: the message is on the broker's disk
    sent += 1
connection.disconnect(receipt="bye")
print(f"sent {sent}")
