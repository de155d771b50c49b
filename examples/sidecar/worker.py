"""Answer each job of the Go host. Usage: worker.py [spillway://HOST:PORT]"""

import sys
from urllib.parse import urlsplit

from spillway import BrokerError, Connection, Consumer, Producer


def work(connection: Connection) -> None:
    results = Producer(connection, "results")
    jobs = Consumer(connection, "jobs")
    while True:
        job = jobs.receive()
        result = job.body.decode(errors="replace").title()
        # The result is stored before the job is settled. If the worker dies between
        # the two, the job comes again, and the broker drops its second result.
        results.send(result, dedup_key=job.id)
        print(f"answered {result!r}", flush=True)
        jobs.ack(job)


url = urlsplit(sys.argv[1] if len(sys.argv) > 1 else "spillway://127.0.0.1:7420")
try:
    work(Connection(url.hostname or "127.0.0.1", url.port or 7420))
except (BrokerError, OSError) as error:
    sys.exit(str(error))
