"""Three threads that compute, or that mostly wait for a queue: gil.py sick|well"""

import queue
import sys
import threading
import time

is_sick = sys.argv[1] == "sick"
jobs: "queue.Queue[int]" = queue.Queue()


def work() -> None:
    while True:
        total = 0
        for number in range(10**9 if is_sick else jobs.get()):
            total += number


for _ in range(3):
    threading.Thread(target=work).start()
print("ready", flush=True)
while True:
    jobs.put(100)
    time.sleep(0.2)
