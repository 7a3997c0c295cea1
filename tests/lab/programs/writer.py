"""Writes to a SQLite database, and stays in each transaction for a given time: writer.py FILE SECONDS"""

import sqlite3
import sys
import time

database = sqlite3.connect(sys.argv[1], timeout=3600, isolation_level=None)
hold = float(sys.argv[2])
if not hold:
    print("ready", flush=True)
while True:
    database.execute("begin exclusive")
    print("ready", flush=True)
    time.sleep(hold)
    database.execute("commit")
    time.sleep(0.1)
