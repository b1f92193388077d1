"""Prints the seconds that no-op steps take in DBOS: on_dbos.py SHAPE COUNT DATABASE."""

import asyncio
import sqlite3
import sys
import time
from contextlib import closing

from dbos import DBOS


@DBOS.step()
def no_op() -> int:
    return 1


@DBOS.step()
async def no_op_async() -> int:
    return 1


@DBOS.workflow()
def sequence(count: int) -> int:
    return sum(no_op() for _ in range(count))


@DBOS.workflow()
async def fan_out(count: int) -> int:
    done = 0
    for first in range(0, count, 8):
        done += sum(await asyncio.gather(*(no_op_async() for _ in range(min(8, count - first)))))
    return done


def main(shape: str, count: int, database: str) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", "log_level": "ERROR"})
    DBOS.launch()
    began = time.perf_counter()
    done = sequence(count) if shape == "sequence" else asyncio.run(fan_out(count))
    seconds = time.perf_counter() - began
    DBOS.destroy()
    assert done == count
    print(seconds)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
