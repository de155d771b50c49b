"""Print each message of the queue "orders". Usage: work.py [stomp://HOST:PORT]"""

from broker import connect

connection, inbox = connect()
connection.subscribe("/queue/orders", id="orders", ack="client-individual", headers={"activemq.prefetchSize": "16"})
while True:
    message = inbox.next()
    print(message.body, flush=True)
    # Only after the work: what a dead worker has not acknowledged goes to another.
    connection.ack(message.headers["ack"])
