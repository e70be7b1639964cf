"""A broker behind a TCP proxy on loopback, which can stall and reset the connections through it."""

import asyncio
import socket
import struct
import threading
from contextlib import suppress

from streamperf.local.broker import LocalKafka
from streamperf.local.ports import LOOPBACK, free_port
from tests.chaos.clients import Background

_ABORTIVE = struct.pack("ii", 1, 0)


class ProxiedKafka(LocalKafka):
    """Its clients at `address` reach it directly, and those at `proxy.address` stay behind the proxy."""

    def __init__(self, data, properties):
        port, hidden = free_port(), free_port()
        self.proxy = Proxy(hidden)
        listeners = {
            "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port},PROXIED://{self.proxy.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
        }
        super().__init__(data, port, properties | listeners, listeners={"PROXIED": hidden}, heap="512m")
        self.proxy.start().listening.wait()


class Proxy(Background):
    def __init__(self, target):
        self._target, self._port = target, free_port()
        self.address = f"{LOOPBACK}:{self._port}"
        self.listening = threading.Event()
        self._clients = set()

    async def run(self):
        self._loop = asyncio.get_running_loop()
        self._open = {"requests": asyncio.Event(), "answers": asyncio.Event()}
        for gate in self._open.values():
            gate.set()
        async with await asyncio.start_server(self._serve, LOOPBACK, self._port):
            self.listening.set()
            while not self.stopping:
                await asyncio.sleep(0.5)

    def disturb(self, held=(), seconds=0.0, reset=False, linger=0.0):
        """Hold `requests`, `answers` or both, and then perhaps reset the clients. Returns how many there were.

        What reset clients had sent still reaches the broker, `linger` seconds later.
        """

        async def disturb():
            gates = [self._open[direction] for direction in held]
            for gate in gates:
                gate.clear()
            await asyncio.sleep(seconds)
            clients = list(self._clients)
            for client in clients if reset else ():
                _reset(client)
            self._open |= {direction: asyncio.Event() for direction in held}
            for direction in held:
                self._open[direction].set()
            await asyncio.sleep(linger)
            for gate in gates:
                gate.set()
            return len(clients)

        return asyncio.run_coroutine_threadsafe(disturb(), self._loop).result()

    async def _serve(self, requests, client):
        self._clients.add(client)
        with suppress(OSError):
            answers, broker = await asyncio.open_connection(LOOPBACK, self._target)
            await asyncio.gather(
                self._pass("requests", requests, broker), self._pass("answers", answers, client)
            )
        self._clients.discard(client)
        client.close()

    async def _pass(self, direction, source, sink):
        with suppress(OSError):
            while data := await source.read(2**18):
                await self._open[direction].wait()
                if not sink.is_closing():
                    sink.write(data)
                    await sink.drain()
        sink.close()


def _reset(writer):
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _ABORTIVE)
    writer.transport.abort()
