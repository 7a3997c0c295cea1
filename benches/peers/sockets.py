"""What `why --pid` costs nginx under load. It runs in a guest whose clock counts instructions."""

import subprocess
import time
import urllib.request
from pathlib import Path

from figures import show
from tools import RUNS, SCHED, Tool, wait_until

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 8080; location / { root /run/site; } location /status { stub_status; } }
}
"""
WHY_SECONDS = 2.9


def requests_served() -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return int(opener.open("http://127.0.0.1:8080/status").read().splitlines()[2].split()[2])


def requests_a_second(seconds: float) -> float:
    start, before = time.monotonic(), requests_served()
    time.sleep(seconds)
    return (requests_served() - before) / (time.monotonic() - start)


def sockets() -> None:
    """The load generator shares the one CPU, so its own messages are traced and paid for too."""
    Path("/run/site").mkdir()
    Path("/run/site/index.html").write_text("x" * 4096)
    Path("/run/nginx.conf").write_text(CONFIGURATION)
    server = subprocess.Popen(["/usr/sbin/nginx", "-p", "/run", "-e", "stderr", "-c", "/run/nginx.conf"])
    wait_until(Path("/run/nginx.pid").exists)
    for clients in [1, 50]:
        load = subprocess.Popen(["wrk", "-t1", f"-c{clients}", "-d1h", "http://127.0.0.1:8080/index.html"], stdout=subprocess.DEVNULL)
        wait_until(lambda: requests_a_second(0.2) > 1000)
        slowdowns = []
        for _ in range(RUNS):
            untraced, tool = requests_a_second(1), Tool()
            tool.start("/run/tracetop", "why", "--pid", str(server.pid))
            wait_until(lambda: tool.is_tracing(SCHED[0]))
            slowdowns.append(untraced / requests_a_second(WHY_SECONDS))
            assert tool.processes[0].wait() == 0
        show(f"nginx, {clients} clients: slowdown under why --pid (at most 1.15)", slowdowns, "x")
        load.kill()
    server.kill()
