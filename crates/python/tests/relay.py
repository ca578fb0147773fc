"""A TCP relay on loopback that counts what its clients get, and can damage or withhold it."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, uri):
        scheme, _, address = uri.partition("://")
        address, slash, path = address.partition("/")
        self._target = ("127.0.0.1", int(address.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._lock = threading.Lock()
        self.uri = f"{scheme}://127.0.0.1:{self._listener.getsockname()[1]}{slash}{path}"
        self.received = 0
        # Wherever these bytes pass, as many zeros are sent in their place.
        self.damage = None
        self.is_silent = False
        self.has_withheld = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._target)
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(each)
                for pump in [(client, server, self._ask), (server, client, self._answer)]:
                    threading.Thread(target=self._pump, args=pump, daemon=True).start()

    def _pump(self, source, sink, change):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                sink.sendall(change(data))
            sink.shutdown(socket.SHUT_WR)

    def _ask(self, data):
        if self.is_silent:
            self.has_withheld.set()
            return b""
        return data

    def _answer(self, data):
        with self._lock:
            self.received += len(data)
        return data.replace(self.damage, bytes(len(self.damage))) if self.damage else data
