"""The server on loopback: a steady load on a table's model, and an event model's answer time.

Requests leave on a fixed schedule, and are timed from when they were due, so a stall counts for
every request that it holds up. The client shares the machine.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from harness import forward_split, parser, random_split, verdict


@contextmanager
def server(*arguments):
    command = [sys.executable, "-m", "oddsmith", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stderr.readline().rpartition(":")[2]), psutil.Process(process.pid)
        finally:
            process.terminate()


async def load(port, rows, rate, seconds, connections):
    """Milliseconds for each answer, and the number that were not a 200."""
    bodies = [json.dumps(record).encode() for record in json.loads(rows.write_json())]
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    waits, failures, start = [], [], time.perf_counter() + 1

    async def client(first):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in range(first, rate * seconds, connections):
            due, body = start + number / rate, bodies[number % len(bodies)]
            await asyncio.sleep(due - time.perf_counter())
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
            waits.append(1000 * (time.perf_counter() - due))
            failures.append(b" 200 " not in answer[:16])
        writer.close()

    await asyncio.gather(*map(client, range(connections)))
    return np.array(waits), sum(failures)


def main():
    options = parser(__doc__ + "`data` holds the folders `tables` and `events`.").parse_args()
    for name in options.only or ["bank_marketing"]:
        rows = random_split(pl.read_parquet(options.data / f"tables/{name}.parquet"))[1]
        with server(options.keep / f"{name}-0.oddsmith") as (port, process):
            asyncio.run(load(port, rows, 200, 1, 16))
            before = process.memory_info().rss
            waits, failures = asyncio.run(load(port, rows, 500, 60, 16))
            grown = (process.memory_info().rss - before) / 1e6
        print(f"{name} at 500 a second: median {np.median(waits):.1f} ms; memory {grown:+.1f} MB")
        verdict("p99 ms", p99 := np.quantile(waits, 0.99), 25, p99 < 25)
        verdict("errors", failures, 0, not failures)

    past, later = forward_split(
        pl.read_parquet(options.data / "events/nyc_flights.parquet"), "time"
    )
    with tempfile.TemporaryDirectory() as scratch:
        past.write_parquet(log := Path(scratch) / "past.parquet")
        kept = "--history", log, "--state", Path(scratch) / "events.sqlite"
        with server(options.keep / "nyc_flights.oddsmith", *kept) as (port, _):
            waits, failures = asyncio.run(load(port, later.head(500), 50, 10, 1))
    print(f"nyc_flights: p99 {np.quantile(waits, 0.99):.1f} ms, {failures} errors")
    verdict("median ms", np.median(waits), 10, np.median(waits) < 10)


if __name__ == "__main__":
    main()
