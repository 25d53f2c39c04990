"""A mock of the MQTT service in the API of Home Assistant's Supervisor, on a Unix socket or a loopback port."""

import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

TOKEN = "supervisor-token"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        # The socket itself identifies an add-on.
        is_authorized = not self.client_address or self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if not is_authorized:
            self._send_json(401, {})
        elif self.path != "/services/mqtt":
            self._send_json(403, {})
        elif broker := next(self.server.brokers):
            data = {"ssl": False, "protocol": "3.1.1", "addon": "core_mosquitto"} | broker
            self._send_json(200, {"result": "ok", "data": data})
        else:
            self._send_json(400, {"result": "error", "message": "Service not enabled"})

    def log_message(self, *_):
        pass

    def _send_json(self, status_code, payload):
        self.send_response(status_code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())


@contextmanager
def run_supervisor(brokers, socket_path=None):
    """Answer each request with the next of `brokers`, or None for no provider. Yield the server's address."""
    server_type = socketserver.UnixStreamServer if socket_path else socketserver.TCPServer
    with server_type(str(socket_path) if socket_path else ("127.0.0.1", 0), _Handler) as server:
        server.brokers = iter(brokers)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()
