"""Starts and stops each tool in the guest, and reads what it has cost."""

import fcntl
import os
import signal
import struct
import subprocess
import termios
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

RUNS = int(os.environ.get("RUNS", "3"))
TRACEFS = Path("/sys/kernel/tracing")
CGROUP = Path("/sys/fs/cgroup/tool")
OUTPUT = Path("/run/output")
BUFFER_KB = 2048
SCHED = ["sched/sched_switch", "sched/sched_waking"]
SOCKETS = {"PERFETTO_PRODUCER_SOCK_NAME": "/run/producer", "PERFETTO_CONSUMER_SOCK_NAME": "/run/consumer"}


def wait_until(is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError("a tool did not start or stop")
        time.sleep(0.02)


def is_on(switch: Path) -> bool:
    # A new instance's folder shows before its files do. An event with a trigger reads "1*".
    return switch.exists() and switch.read_text().startswith("1")


class Tool:
    """All its processes are in one cgroup, which counts their CPU time."""

    def __init__(self) -> None:
        CGROUP.mkdir(exist_ok=True)
        OUTPUT.unlink(missing_ok=True)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.screen = bytearray()

    def start(self, *command: str, terminal: int = subprocess.DEVNULL) -> None:
        self.processes.append(
            subprocess.Popen(
                command,
                stdin=terminal,
                stdout=terminal,
                stderr=terminal,
                env=os.environ | SOCKETS,
                cwd="/run",
                start_new_session=True,
                preexec_fn=lambda: (CGROUP / "cgroup.procs").write_text("0"),
            )
        )

    def start_on_terminal(self, *command: str) -> None:
        self.keyboard, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self.start(*command, terminal=terminal)
        os.close(terminal)
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self) -> None:
        try:
            while True:
                self.screen += os.read(self.keyboard, 65536)
        except OSError:
            os.close(self.keyboard)

    def buffer(self) -> Path:
        return next((TRACEFS / "instances").iterdir(), TRACEFS)

    def is_tracing(self, event: str) -> bool:
        return all(is_on(self.buffer() / file) for file in ["tracing_on", f"events/{event}/enable"])

    def wait_for_tracing(self, event: str) -> None:
        wait_until(lambda: self.is_tracing(event))
        # Start-up is measured apart.
        time.sleep(3)

    def statistic(self, name: str) -> int:
        """The kernel's own count for the buffer that the tool reads."""
        lines = (self.buffer() / "per_cpu/cpu0/stats").read_text().splitlines()
        return next(int(line.split(":")[1]) for line in lines if line.startswith(name))

    def cpu_us(self) -> int:
        return int((CGROUP / "cpu.stat").read_text().split()[1])

    def ns_by_thread(self) -> Counter[str]:
        """By name. Threads that have ended are left out."""
        times: Counter[str] = Counter()
        for tid in (CGROUP / "cgroup.threads").read_text().split():
            with suppress(OSError):
                name, schedstat = (Path(f"/proc/{tid}/{file}").read_text() for file in ["comm", "schedstat"])
                times[name.strip()] += int(schedstat.split()[0])
        return times

    def memory_kb(self, key: str) -> int:
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (CGROUP / "cgroup.procs").read_text().split())
        return sum(int(status.split(key)[1].split()[0]) for status in statuses)

    def stop(self) -> None:
        for process in reversed(self.processes):
            process.send_signal(signal.SIGINT)
            process.wait()
        for file, value in [("events/enable", "0"), ("tracing_on", "0"), ("trace", "")]:
            (TRACEFS / file).write_text(value)


def dashboard(events: list[str]) -> Tool:
    tool = Tool()
    tool.start_on_terminal("/run/tracetop", f"--buffer-kb={BUFFER_KB}")
    tool.wait_for_tracing(events[0])
    return tool


def record(events: list[str]) -> Tool:
    tool = Tool()
    tool.start("/run/tracetop", "record", "-o", str(OUTPUT), f"--buffer-kb={BUFFER_KB}")
    tool.wait_for_tracing(events[0])
    return tool


def metrics(events: list[str]) -> Tool:
    """It writes every second, so that all its work on the events falls within the measure."""
    tool = Tool()
    tool.start("/run/tracetop", "metrics", "-o", "/run/tracetop.prom", "--every=1s", f"--buffer-kb={BUFFER_KB}")
    tool.wait_for_tracing(events[0])
    return tool


def trace_cmd(events: list[str], *flags: str) -> Tool:
    tool = Tool()
    chosen = [word for event in events for word in ("-e", event.replace("/", ":"))]
    tool.start("trace-cmd", "record", "-b", str(BUFFER_KB), "--compression", "none", *flags, "-o", str(OUTPUT), *chosen)
    tool.wait_for_tracing(events[0])
    return tool


def perfetto(events: list[str]) -> Tool:
    tool = Tool()
    chosen = " ".join(f'ftrace_events: "{event}"' for event in events)
    Path("/run/config").write_text(
        f"""buffers {{ size_kb: 8192 }} write_into_file: true file_write_period_ms: 1000
        data_sources {{ config {{ name: "linux.ftrace" ftrace_config {{ buffer_size_kb: {BUFFER_KB} {chosen} }} }} }}"""
    )
    consumer = Path(SOCKETS["PERFETTO_CONSUMER_SOCK_NAME"])
    consumer.unlink(missing_ok=True)
    tool.start("/run/perfetto/bin/traced")
    wait_until(consumer.exists)
    tool.start("/run/perfetto/bin/traced_probes")
    tool.start("/run/perfetto/bin/perfetto", "--txt", "-c", "/run/config", "-o", str(OUTPUT))
    tool.wait_for_tracing(events[0])
    return tool
