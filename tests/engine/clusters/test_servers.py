"""The TLS sockets of the clusters that dlmdist starts."""

import select
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from dlmdist.engine.clusters.credentials import new_keys
from dlmdist.engine.clusters.servers import tls_security


def connected(stack, security):
    """The listening and the connecting end of one connection."""
    listening = security.get_listen_args("scheduler")["ssl_context"]
    connecting = security.get_connection_args("worker")["ssl_context"]
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        caller = pool.submit(connecting.wrap_socket, socket.create_connection(server.getsockname()))
        listener = listening.wrap_socket(server.accept()[0], server_side=True)
        ends = stack.enter_context(listener), stack.enter_context(caller.result())
    for sender, receiver in (ends, ends[::-1]):  # so that nothing of the handshake is left to read
        sender.send(b"?")
        assert receiver.recv(1) == b"?"
    return ends


@pytest.mark.parametrize("side", [0, 1], ids=["listening", "connecting"])
def test_writing_to_a_dead_peer_leaves_other_connections_alone(side):
    security = tls_security(*new_keys())
    with ExitStack() as stack:
        broken, healthy = connected(stack, security), connected(stack, security)
        broken[1 - side].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # closes by reset
        broken[1 - side].close()
        select.select([broken[side]], [], [], 10)
        with pytest.raises((ConnectionError, ssl.SSLEOFError)):
            broken[side].send(b"!")
        healthy[side].setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy[side].recv(1)
