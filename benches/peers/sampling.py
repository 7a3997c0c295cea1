"""What user stacks cost a real server, and what each costs beside perf. It runs in a guest whose clock counts instructions."""

import socket
import subprocess
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from figures import Samples, ratio, show
from tools import OUTPUT, RUNS, SCHED, Tool, wait_until

SOCKET = "/run/redis.sock"
WHY_SECONDS = 2.9
PERF_SAMPLE, COMPRESSED_PACKETS = 66, 50


def commands_served() -> int:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(SOCKET)
        client.sendall(b"INFO stats\r\n")
        return int(client.recv(65536).split(b"total_commands_processed:")[1].split()[0])


def commands_a_second(seconds: float) -> float:
    start, before = time.monotonic(), commands_served()
    time.sleep(seconds)
    return (commands_served() - before) / (time.monotonic() - start)


def messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the fields of a protobuf message that have a length, with their numbers."""
    at = 0

    def varint() -> int:
        nonlocal at
        start = at
        while data[at] & 0x80:
            at += 1
        at += 1
        return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:at]))

    while at < len(data):
        key, value = varint(), varint()
        if key & 7 == 2:
            at += value
            yield key >> 3, data[at - value : at]


def count_samples(trace: bytes) -> int:
    fields = [field for _, packet in messages(trace) for field in messages(packet)]
    inner = sum(count_samples(zlib.decompress(body)) for number, body in fields if number == COMPRESSED_PACKETS)
    return inner + sum(number == PERF_SAMPLE for number, _ in fields)


def slowdown(pid: str, clients: int) -> None:
    rates: dict[str, Samples] = defaultdict(list)
    for _ in range(RUNS):
        rates["untraced"].append(commands_a_second(1))
        for name, flags in [("with no user stacks", ["--no-sampling"]), ("with them", [])]:
            tool = Tool()
            tool.start("/run/tracetop", "why", "--pid", pid, *flags)
            wait_until(lambda: tool.is_tracing(SCHED[0]))
            rates[name].append(commands_a_second(WHY_SECONDS))
            assert tool.processes[0].wait() == 0
    for name in ["with no user stacks", "with them"]:
        show(f"Redis, {clients} clients: slowdown, {name}", [it / rate for it, rate in zip(rates["untraced"], rates[name])], "x")
    ratio("with them / with none", rates["with no user stacks"], rates["with them"], "at most 1.05")


def cost_of_a_sample(pid: str) -> None:
    """Each figure includes reading the symbols, over five seconds of samples."""
    ours, perfs = [], []
    for _ in range(RUNS):
        tool = Tool()
        tool.start("/run/tracetop", "record", "-o", str(OUTPUT), "--pid", pid)
        wait_until(lambda: tool.is_tracing(SCHED[0]))
        time.sleep(5)
        spent_ns = tool.ns_by_thread()["tracetop-stacks"]
        tool.stop()
        ours.append(spent_ns / count_samples(OUTPUT.read_bytes()))

        tool = Tool()
        before_us = tool.cpu_us()
        events = "-e cpu-clock -F 499 --call-graph dwarf"
        tool.start("sh", "-c", f"perf record -q -N -B {events} -p {pid} -o output -- sleep 5 && perf script --no-inline -i output >script")
        assert tool.processes[0].wait() == 0
        perfs.append((tool.cpu_us() - before_us) * 1000 / Path("/run/script").read_text().count(" cpu-clock"))
    show("Instructions to unwind and name a sample, tracetop", ours, "")
    show("The same, perf record and perf script", perfs, "")
    ratio("tracetop / perf", ours, perfs, "at most 0.5")


def stacks() -> None:
    options = ["--port", "0", "--unixsocket", SOCKET, "--save", "", "--dir", "/run"]
    server = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
    wait_until(Path(SOCKET).exists)
    # One client makes the server wait after every command, which is the worst case.
    for clients in [1, 50]:
        load = ["redis-benchmark", "-s", SOCKET, "-c", str(clients), "-t", "set", "-r", "10000", "-n", str(10**9), "--csv"]
        benchmark = subprocess.Popen(load, stdout=subprocess.DEVNULL)
        wait_until(lambda: commands_a_second(0.2) > 1000)
        slowdown(str(server.pid), clients)
        if clients > 1:
            cost_of_a_sample(str(server.pid))
        benchmark.kill()
    server.kill()
