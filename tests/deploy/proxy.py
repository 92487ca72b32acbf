"""A TCP proxy on 127.0.0.1 that delays, limits the rate, counts, and cuts its connections."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """`rate` is in bits a second, for each direction of each connection."""

    def __init__(self, target, delay=0.0, rate=float("inf")):
        self._target = "127.0.0.1", int(target.removeprefix("127.0.0.1:"))
        self._delay, self._rate = delay, rate
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._counts = [], []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.blocked = False  # new connections are closed at once
        self.silent = False  # what comes is thrown away
        _in_background(self._accept)

    @property
    def bytes(self):
        return sum(self._counts)

    def cut(self):
        for end in [self._sockets.pop() for _ in range(len(self._sockets))]:  # and no later one
            _close(end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.socket()
                if self.blocked or far.connect_ex(self._target):
                    near.close()
                    far.close()
                    continue
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    on_the_way = queue.SimpleQueue()
                    _in_background(self._read, source, on_the_way)
                    _in_background(self._write, sink, on_the_way)

    def _read(self, source, on_the_way):
        free = 0.0
        with suppress(OSError):
            while data := source.recv(65536):
                self._counts.append(len(data))
                free = max(free, time.monotonic()) + 8 * len(data) / self._rate
                if not self.silent:
                    on_the_way.put((free + self._delay, data))
        on_the_way.put(None)

    def _write(self, sink, on_the_way):
        with suppress(OSError):
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
        _close(sink)


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
