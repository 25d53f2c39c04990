"""A loopback proxy that rewrites Mosquitto's packets, to reproduce the behavior of other brokers."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

CONNACK, PUBACK, SUBACK = 0x20, 0x40, 0x90


def omit_no_subscribers_code(packet_type, body):
    """As aedes does: a PUBACK never has the optional reason code 16."""
    return body[:2] if packet_type == PUBACK and body[2:3] == b"\x10" else body


def refuse_subscriptions(reason_code):
    return lambda packet_type, body: body[:-1] + bytes([reason_code]) if packet_type == SUBACK else body


def announce_no_shared_subscriptions(packet_type, body):
    """As RabbitMQ does: CONNACK has the property Shared Subscription Available = 0."""
    return body[:2] + bytes([body[2] + 2]) + body[3:] + b"\x2a\x00" if packet_type == CONNACK else body


def _read_packet(stream):
    """Return the first byte and the body of the next packet. Raise IndexError at the end of `stream`."""
    first_byte, body_bytes = stream.read(1)[0], 0
    for shift in range(0, 28, 7):
        length_byte = stream.read(1)[0]
        body_bytes |= (length_byte & 0x7F) << shift
        if length_byte < 0x80:
            break
    return first_byte, stream.read(body_bytes)


def _forward_packets(source, destination, rewrite_body):
    with suppress(OSError, IndexError), source.makefile("rb") as stream:
        while True:
            first_byte, body = _read_packet(stream)
            body = rewrite_body(first_byte & 0xF0, body)
            header, remainder = [first_byte], len(body)
            while remainder >= 0x80:
                header.append(remainder & 0x7F | 0x80)
                remainder >>= 7
            destination.sendall(bytes([*header, remainder]) + body)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


@contextmanager
def run_mqtt_proxy(broker_port, rewrite_body):
    """Yield the proxy's port. `rewrite_body(packet_type, body)` is applied to each packet from the broker."""

    class ProxyHandler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", broker_port)) as upstream:
                arguments = (self.request, upstream, lambda _, body: body)
                threading.Thread(target=_forward_packets, args=arguments, daemon=True).start()
                _forward_packets(upstream, self.request, rewrite_body)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
