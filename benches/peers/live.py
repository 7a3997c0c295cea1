"""The live measures. Runs in a guest with one CPU: live.py PART..."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import tools
from figures import Samples, ratio, show
from sampling import stacks
from sockets import sockets
from tools import OUTPUT, RUNS, SCHED, Tool, wait_until

TRIPS = 50_000
RING_THREADS, RING_TRIPS = 1000, 300
HALF_A_BUFFER = tools.BUFFER_KB * 1024 // 2 // 50
# Every tool has read and written all by then, and the dashboard has drawn it.
SETTLE_SECONDS = 1.2
WHY_SECONDS = 2.9
IDLE_SECONDS = 10
FLOOD = ["mm_event/mm_event_record", "mali/tracing_mark_write", "perf_trace_counters/sched_switch_with_ctrs"]


def work(*words: object) -> str:
    return subprocess.check_output(["/run/workload", *map(str, words)], text=True)


def counted(name: str) -> int:
    return int(Path("/proc/stat").read_text().split(f"\n{name} ")[1].split()[0])


def timed(workload: list[object]) -> float:
    """Returns how long it took, in seconds."""
    start = time.monotonic()
    work(*workload)
    return time.monotonic() - start


def busy() -> None:
    compare(["pingpong", TRIPS])


def ring() -> None:
    """Two threads hide whatever work a tool does for each thread."""
    compare(["ring", RING_THREADS, RING_TRIPS])


def compare(workload: list[object]) -> None:
    """The guest's clock counts instructions, so a nanosecond of CPU time is one instruction."""
    cost: dict[str, Samples] = defaultdict(list)
    took: dict[str, Samples] = defaultdict(list)
    rss: dict[str, Samples] = defaultdict(list)
    size: dict[str, Samples] = defaultdict(list)
    untraced = [timed(workload) for _ in range(RUNS)]
    for start in [tools.dashboard, tools.record, tools.metrics, tools.perfetto, tools.trace_cmd] * RUNS:
        tool, name = start(SCHED), start.__name__
        threads_before = tool.ns_by_thread()
        cpu_before, read_before, switches_before = tool.cpu_us(), tool.statistic("read events"), counted("ctxt")
        took[name].append(timed(workload))
        switches = counted("ctxt") - switches_before
        time.sleep(SETTLE_SECONDS)
        spent, read = tool.cpu_us() - cpu_before, tool.statistic("read events") - read_before
        by_thread = {thread: ns // read for thread, ns in (tool.ns_by_thread() - threads_before).items()}
        rss[name].append(tool.memory_kb("VmHWM:") / 1024)
        lost, unread = tool.statistic("overrun"), tool.statistic("entries")
        tool.stop()
        # Only what has been read is paid for: trace-cmd leaves up to half a buffer until it stops.
        if lost > 0 or read <= switches or unread >= HALF_A_BUFFER:
            print(f"{name} FELL BEHIND, so has no cost: it read {read} events, lost {lost} and left {unread}")
            continue
        cost[name].append(spent * 1000 / read)
        print(f"{name}: {read} events, {cost[name][-1]:.0f} instructions each: {by_thread}", file=sys.stderr)
        if OUTPUT.exists():
            events = json.loads(subprocess.check_output(["/run/tracetop", "report", "--json", OUTPUT]))["events"]
            assert events["total"] >= read and events["by_name"][SCHED[0]] >= switches, f"{name} saved {events}"
            size[name].append(OUTPUT.stat().st_size / events["total"])
    for name in cost:
        show(f"Instructions an event, {name}", cost[name], "")
    for name, most in [("dashboard", 1), ("record", 0.8), ("metrics", 1.2)]:
        if name in cost and "perfetto" in cost:
            ratio(f"{name} / Perfetto", cost[name], cost["perfetto"], f"at most {most}")
    for name in took:
        show(f"The workload's slowdown, {name}", [seconds / median(untraced) for seconds in took[name]], "x")
    for name in size:
        show(f"File size an event, {name}", size[name], "bytes")
    for name in rss:
        show(f"Peak RSS, {name}", rss[name], "MiB")
    for name in ["dashboard", "record"]:
        ratio(f"{name} / Perfetto", rss[name], rss["perfetto"], "at most 1")


def culprit() -> None:
    """The time from the start of a stall on a busy machine until the Overview names its culprit."""

    def tmux(*words: str) -> str:
        return subprocess.check_output(["tmux", "-S", "/run/tmux", *words], text=True)

    def spinner(name: str, niceness: int) -> subprocess.Popen[bytes]:
        shutil.copy("/bin/dash", f"/run/{name}")
        return subprocess.Popen([f"/run/{name}", "-c", "while :; do :; done"], preexec_fn=lambda: os.nice(niceness))

    # The test's own thread must not wait behind the hog.
    os.nice(-15)
    tmux("new-session", "-d", "-x", "120", "-y", "40", "/run/tracetop")
    wait_until(lambda: "busy" in tmux("capture-pane", "-p"))
    players = subprocess.Popen(["nice", "-n", "34", "/run/workload", "pingpong", str(10**12)], start_new_session=True)
    seconds = []
    for run in range(RUNS):
        # Each run starts at another point of the dashboard's second.
        time.sleep(3 + 1 / RUNS)
        spinners = [spinner(f"victim{run}", 25), spinner(f"hog{run}", 5)]
        start = time.monotonic()
        while not re.search(f"victim{run}.* hog{run}", tmux("capture-pane", "-p")):
            assert time.monotonic() - start < 30, tmux("capture-pane", "-p")
            time.sleep(0.1)
        seconds.append(time.monotonic() - start)
        for process in spinners:
            process.kill()
    os.killpg(players.pid, signal.SIGKILL)
    show("From a stall to its culprit on screen, which should be at most 2 s", seconds, "s")


def why() -> None:
    """How much `why --pid` slows the threads that it is asked about, over its usual three seconds."""
    rates: dict[str, Samples] = defaultdict(list)
    players = subprocess.Popen(["/run/workload", "pingpong", str(10**12)], start_new_session=True)
    for _ in range(RUNS):
        rates["untraced"].append(switches_a_second(lambda: time.sleep(1)))
        tool = Tool()
        tool.start("/run/tracetop", "why", "--pid", "workload")
        wait_until(lambda: tool.is_tracing(SCHED[0]))
        rates["why"].append(switches_a_second(lambda: time.sleep(WHY_SECONDS)))
        assert tool.processes[0].wait() == 0
    os.killpg(players.pid, signal.SIGKILL)
    ratio("The workload's slowdown, why --pid", rates["untraced"], rates["why"], "at most 1.6")


def switches_a_second(wait: Callable[[], None]) -> float:
    start, before = time.monotonic(), counted("ctxt")
    wait()
    return (counted("ctxt") - before) / (time.monotonic() - start)


def idle() -> None:
    first: dict[str, Samples] = defaultdict(list)
    cpu: dict[str, Samples] = defaultdict(list)
    output: dict[str, Samples] = defaultdict(list)
    for name, sign in [("tracetop", b"busy"), ("htop", b"Command")] * RUNS:
        tool, started = Tool(), time.monotonic()
        tool.start_on_terminal(f"/run/{name}")
        wait_until(lambda: sign in tool.screen)
        first[name].append(time.monotonic() - started)
        time.sleep(4)
        cpu_before, bytes_before = tool.cpu_us(), len(tool.screen)
        time.sleep(IDLE_SECONDS)
        cpu[name].append((tool.cpu_us() - cpu_before) / 1000 / IDLE_SECONDS)
        output[name].append((len(tool.screen) - bytes_before) / 1000 / IDLE_SECONDS)
        tool.stop()
    for name in cpu:
        show(f"First frame, {name}", first[name], "s")
        show(f"Idle output at 120x40, {name}", output[name], "kB/s")
        show(f"Idle CPU at 120x40, {name}", cpu[name], "ms/s")
    ratio("tracetop / htop", cpu["tracetop"], cpu["htop"], "at most 1.2")


def flood() -> None:
    subprocess.run(["sh", "-c", 'insmod "$KERNEL/vendor_events.ko"'], check=True)
    for start in [tools.dashboard, tools.record, tools.perfetto]:
        tool, held, rate = start(FLOOD), 0.0, 50_000.0
        while True:
            reached = float(work("flood", rate, 3))
            time.sleep(1)
            if tool.statistic("overrun") > 0:
                break
            held = max(held, reached)
            # The sender has run out of CPU.
            if reached < rate * 0.7:
                break
            rate *= 1.3
        tool.stop()
        show(f"Highest rate with no loss, {start.__name__}", [held / 1000], "k/s")


def faults() -> None:
    for name, flags in [("without probes", []), ("with --faults", ["--faults"])]:
        command = ["/run/tracetop", "report", *flags, "--", "sh", "-c", "sleep 1; /run/workload faults 20000"]
        runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(RUNS)]
        show(f"A minor fault, {name}", [float(run.stderr.split()[-1]) / 1000 for run in runs], "us")


def soak() -> None:
    tool = tools.dashboard(SCHED)
    churn = subprocess.Popen(["/run/workload", "churn", "905"])
    for minute in range(1, 16):
        time.sleep(60)
        show(f"RSS after {minute} min of thread churn", [tool.memory_kb("VmRSS:") / 1024], "MiB")
    churn.wait()
    show("Threads made", [counted("processes")], "")
    tool.stop()


def inputs() -> None:
    """Makes the files for the native measures, with every format of the kernel in their headers."""
    for name, events in [("small", 450_000), ("large", 5_000_000)]:
        tool = tools.trace_cmd(SCHED, "-a")
        while tool.statistic("read events") + tool.statistic("entries") < events:
            work("threads", 5000)
        tool.stop()
        shutil.copy(OUTPUT, f"target/peers/{name}.dat")


if __name__ == "__main__":
    parts = {part.__name__: part for part in [busy, ring, culprit, why, stacks, sockets, idle, flood, faults, soak, inputs]}
    for part_name in sys.argv[1:]:
        parts[part_name]()
