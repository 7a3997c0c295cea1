"""Opens a 30 MB phone trace and answers `why`, beside Perfetto's trace processor only loading it.

That is the WebAssembly build, under Node. The trace is a 2 MB one from a Pixel, lengthened. The same is
done with a trace from Chromium, and `diff` is timed beside `why` on each of its sides.
"""

import json
import os
import subprocess
from pathlib import Path

from figures import ratio, show
from files import FOLDER, TRACETOP
from longer import lengthen
from usage import usage

PIXEL = "perfetto-testdata/api32_startup_warm.perfetto-trace"
SQL = "tests/lab/perfetto-sql"


def events(trace: Path) -> list[bytes]:
    return subprocess.check_output([TRACETOP, "events", "--json", trace], stderr=subprocess.DEVNULL).splitlines()


def check_counts(trace: Path, original: Path) -> None:
    theirs = int(subprocess.check_output([SQL, trace, "select count(*) from ftrace_event"]).split()[1])
    # The compact form doesn't say whose a CPU's first events are, and the trace processor drops them.
    ours = len(events(trace)) - sum(json.loads(event)["tid"] is None for event in events(original))
    print(f"{ours} events in {trace.stat().st_size / 1e6:.0f} MB; the trace processor has {theirs}")
    assert ours == theirs, "the counts differ"


def compare_loading(trace: Path) -> None:
    peer_seconds, peer_cpu, peer_mib = zip(*(usage(SQL, trace, "select 1") for _ in range(3)))
    seconds, cpu, mib = zip(*(usage(TRACETOP, "why", trace) for _ in range(9)))
    show("Trace processor (WebAssembly), loading", peer_seconds, "s")
    show("tracetop why", seconds, "s")
    ratio("trace processor / tracetop", peer_seconds, seconds, "at least 10")
    show("Trace processor, CPU time", peer_cpu, "s")
    show("tracetop why, CPU time", cpu, "s")
    show("Trace processor, peak RSS", peer_mib, "MiB")
    show("tracetop why, peak RSS with the mapped file", mib, "MiB")
    ratio("trace processor / tracetop", peer_mib, mib, "at least 5")


def compare_diff(before: Path, after: Path) -> None:
    def both_whys() -> tuple[float, ...]:
        return tuple(map(sum, zip(usage(TRACETOP, "why", before), usage(TRACETOP, "why", after))))

    runs = [(both_whys(), usage(TRACETOP, "diff", before, after)) for _ in range(9)]
    for place, name in enumerate(["time", "CPU time"]):
        whys, diffs = ([run[side][place] for run in runs] for side in (0, 1))
        show(f"why on each side, {name}", whys, "s")
        show(f"tracetop diff, {name}", diffs, "s")
        ratio("diff / the two whys", diffs, whys, "at most 1.2")


if __name__ == "__main__":
    phone, original = FOLDER / "phone.pftrace", Path(os.environ["TRACETOP_CORPUS"]) / PIXEL
    if not phone.exists():
        phone.write_bytes(lengthen(original.read_bytes(), 30_000_000))
    check_counts(phone, original)
    compare_loading(phone)
    compare_diff(phone, phone)

    browser = FOLDER / "chromium.pftrace"
    if not browser.exists():
        subprocess.check_call(["tests/lab/chromium-trace", browser, "12"])
    print(f"Chromium's track events, {browser.stat().st_size / 1e6:.0f} MB")
    compare_loading(browser)
