"""gRPC: one stream of bytes each way for each neighbour, under mutual TLS.

Streams are served by threads, so they go on while the site computes.
"""

from __future__ import annotations

import functools
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

import grpc
from cryptography import x509

from netsim.base.errors import InputError
from netsim.deploy.identity import HOST, PEM
from netsim.deploy.proxies import Proxy, proxy_for
from netsim.deploy.roster import Roster

SERVICE, METHOD = "netsim.Site", "Talk"
LAST_WORDS = 2.0  # seconds in which what was written to a closed connection may still leave
QUICKEST, SLOWEST = 0.05, 5.0  # seconds between attempts to dial


class Connection:
    def __init__(self) -> None:
        self.closed = self.was_admitted = False
        self.cancel: Callable[[], object] = lambda: None
        self._written: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def write(self, frame: bytes) -> None:
        self._written.put(frame)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._written.put(None)
            timer = threading.Timer(LAST_WORDS, lambda: self.cancel())
            timer.daemon = True
            timer.start()

    def written(self) -> Iterator[bytes]:
        return iter(self._written.get, None)


class Line(Protocol):
    """Takes the connections to one neighbour. It is called from the switchboard's threads."""

    trouble: str  # why the last attempt to dial failed

    def read(self, connection: Connection, frames: Iterator[bytes]) -> None:
        """Returns when the connection has ended."""


class Switchboard:
    """Listens on `listen` or its own address, and keeps dialling the neighbours that it should."""

    def __init__(self, roster: Roster, lines: Mapping[int, Line], listen: str | None) -> None:
        self._roster, self._lines = roster, lines
        self._listen = listen or roster.addresses[roster.index]
        self._proxies = {n: proxy_for(str(roster.addresses[n])) for n in lines if roster.dials(n)}
        self._own = roster.identity.key_pem, roster.identity.certificate.public_bytes(PEM)
        self._closing = threading.Event()
        self._server: Any = None
        self._diallers: list[threading.Thread] = []
        self._dialled: dict[int, Connection] = {}

    def open(self) -> None:
        if self._listen and self._lines:
            self._serve(self._listen)
        for peer in self._proxies:
            self._diallers.append(threading.Thread(target=self._dial, args=(peer,), daemon=True))
            self._diallers[-1].start()

    def close(self) -> None:
        self._closing.set()
        for connection in list(self._dialled.values()):
            connection.close()
        if self._server:
            self._server.stop(LAST_WORDS).wait()
        for dialler in self._diallers:
            dialler.join(2 * LAST_WORDS)

    @functools.cached_property
    def _options(self) -> list[tuple[str, Any]]:
        silence = round(1000 * self._roster.timeout)
        return [
            # A frame that is over the limit is refused by name; gRPC hangs up on a far larger one.
            ("grpc.max_receive_message_length", 2 * self._roster.message_limit),
            # Pings find a connection that has died in silence, and keep a firewall's hole open.
            ("grpc.keepalive_time_ms", min(silence // 2, 20_000)),
            ("grpc.keepalive_timeout_ms", silence),
            ("grpc.http2.ping_timeout_ms", silence),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.http2.max_ping_strikes", 0),
        ]

    def _serve(self, address: str) -> None:
        handler = grpc.stream_stream_rpc_method_handler(self._answer)
        streams = 4 * len(self._lines)
        self._server = grpc.server(
            ThreadPoolExecutor(streams),
            [grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler})],
            options=[*self._options, ("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=streams,
        )
        trusted = b"".join(map(self._certificate, self._lines))
        credentials = grpc.ssl_server_credentials([self._own], trusted, require_client_auth=True)
        try:
            self._server.add_secure_port(address, credentials)
        except RuntimeError:
            self._server = None
            raise InputError(
                f"can't listen on {address}: the port is taken, or the host is not this machine's. "
                "Behind a router or a proxy, give the local address with --listen"
            ) from None
        self._server.start()

    def _answer(self, frames: Iterator[bytes], context: Any) -> Iterator[bytes]:
        """TLS has checked the caller's certificate, which alone says who it is."""
        shown = x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0])
        peer = next((n for n in self._lines if self._roster.certificates[n] == shown), None)
        if peer is None:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is not a neighbour's certificate")
            return
        connection = Connection()
        connection.cancel = context.cancel
        reading = connection, _until_broken(frames)
        threading.Thread(target=self._lines[peer].read, args=reading, daemon=True).start()
        yield from connection.written()

    def _dial(self, peer: int) -> None:
        line, address, pause = self._lines[peer], self._roster.addresses[peer], QUICKEST
        proxy, slowest = self._proxies[peer], min(SLOWEST, self._roster.timeout / 2)
        credentials = grpc.ssl_channel_credentials(self._certificate(peer), *self._own)
        options = [
            *self._options,
            ("grpc.ssl_target_name_override", HOST),
            ("grpc.use_local_subchannel_pool", 1),  # or it inherits an earlier attempt's back-off
            ("grpc.enable_retries", 0),
            # A proxy is asked for a tunnel, so TLS still runs from end to end.
            ("grpc.http_proxy", proxy.url) if proxy else ("grpc.enable_http_proxy", 0),
            # Nothing else may redirect it: neither gRPC's own variables, nor DNS records.
            ("grpc.address_http_proxy_enabled_addresses", ""),
            ("grpc.service_config_disable_resolution", 1),
        ]
        while True:
            connection = self._dialled[peer] = Connection()
            if self._closing.is_set():
                return
            with grpc.secure_channel(f"dns:///{address}", credentials, options) as channel:
                call = channel.stream_stream(f"/{SERVICE}/{METHOD}")(connection.written())
                connection.cancel = call.cancel
                began = time.monotonic()
                line.read(connection, _until_broken(call))
            if not connection.was_admitted:
                line.trouble = _trouble(call.details() or "", str(address), proxy)
            lasted = connection.was_admitted and time.monotonic() > began + slowest
            pause = QUICKEST if lasted else min(slowest, 1.5 * pause)
            self._closing.wait(pause)

    def _certificate(self, peer: int) -> bytes:
        return self._roster.certificates[peer].public_bytes(PEM)


def _until_broken(frames: Iterator[bytes]) -> Iterator[bytes]:
    with suppress(grpc.RpcError):
        yield from frames


def _trouble(details: str, address: str, proxy: Proxy | None) -> str:
    """gRPC's account of a failed call, in an owner's words."""
    if proxy and (answer := re.search(r"proxy returned response code (\d+)", details)):
        return proxy.refusal(int(answer[1]), address)
    if proxy and re.search("Connection refused|resolv|No route|unreachable", details):
        return f"can't reach {proxy}; check https_proxy"
    causes = {
        "CERTIFICATE_VERIFY_FAILED": f"what answers at {address} lacks its certificate; compare "
        "fingerprints with its owner, and exempt the address from any inspection of TLS",
        "handshake failed": f"what answers at {address} does not complete TLS",
        "Connection refused": f"nothing listens at {address} yet",
        "resolv": f"the host of {address} is unknown; check its spelling, or set https_proxy",
        "larger than max": "a frame was far over deploy.message_limit",
        "Socket closed": f"{address} hung up; it may lack this site's certificate",
        "failed to connect": f"can't reach {address}; open the firewall, or set https_proxy",
    }
    return next((cause for sign, cause in causes.items() if sign in details), "")
