"""A web server that takes a given time over each page: upstream.py ADDRESS SECONDS"""

import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import TCPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/hang":
            Path("hung").touch()
            time.sleep(3600)
        time.sleep(float(sys.argv[2]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")


class Server(HTTPServer):
    def server_bind(self) -> None:
        """Binds without looking up the host's name, which the guest has no network for."""
        TCPServer.server_bind(self)


Server((sys.argv[1], 9000), Handler).serve_forever()
