"""Stands between the operator and the API server, to keep replies back and to break watches."""

import asyncio
import re
import ssl
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from chaos.checker.evidence import POLICIES
from harness import Bed

_CELL = re.compile(r"/(cell-\d+)(?:/|$)")
_RESOURCE = re.compile(r"^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?([^/]+)(?:/[^/]+(/.+)?)?")
_POLICY_VERSION = re.compile(rb'"name":"(cell-\d+)","resourceVersion":"(\d+)"')
# JSON holds no raw line break, so this can only be the header of an HTTP chunk.
_CHUNK_HEADER = re.compile(rb"\r\n[0-9a-f]+\r\n")
_CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: %d\r\n\r\n%s"


@dataclass
class _Exchange:
    """The request whose reply a connection is waiting for."""

    cell: str = ""
    #: Such as `PATCH serviceaccounts`, until the reply to a write begins.
    write: str = ""
    is_watch: bool = False
    reads_policies: bool = False
    #: The end of the reply so far, since a policy may be split between two reads.
    tail: bytes = b""


class Proxy:
    """Plain HTTP on loopback. The operator's own token passes through, so its RBAC applies."""

    def __init__(self, bed: Bed) -> None:
        self._upstream = (bed.config.host, bed.config.api_port)
        self._tls = ssl.create_default_context(cafile=bed.pki.ca_file)
        #: Successful writes by cell and kind, since `reset_write_counts`.
        self.writes: Counter[tuple[str, str]] = Counter()
        #: By cell, the kind and number of the write whose reply is kept back.
        self.cut_after: dict[str, tuple[str, int]] = {}
        #: Cells whose requests and replies are dropped.
        self.cut: set[str] = set()
        #: While set, watches stay open and show nothing.
        self.drops_watch_events = False
        #: While set, Events are acknowledged and dropped. They are a third of all writes.
        self.drops_events = True
        #: How many watches the API server has told that they are too old.
        self.expiries = 0
        #: By cell, when each resource version of its policy was first passed to the operator.
        self.policy_deliveries: dict[str, dict[int, float]] = defaultdict(dict)
        self._resumed: set[str] | None = None
        self._watches: set[asyncio.StreamWriter] = set()
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def reset_write_counts(self) -> None:
        self.writes = Counter()

    def reconnect(self) -> None:
        self.cut_after, self.cut = {}, set()

    def expire_watches(self) -> None:
        """Ends every watch, and has it resume from a version that the API server has dropped."""

        async def expire() -> None:
            self._resumed, self.drops_watch_events = set(), False
            for watch in list(self._watches):
                watch.close()

        asyncio.run_coroutine_threadsafe(expire(), self._loop).result()

    def close(self) -> None:
        async def stop() -> None:
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            replies, server = await asyncio.open_connection(*self._upstream, ssl=self._tls)
            exchange = _Exchange()
            directions = [
                asyncio.create_task(self._forward(requests, server, exchange, client)),
                asyncio.create_task(self._relay(replies, client, exchange)),
            ]
            try:
                await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for direction in directions:
                    direction.cancel()
                server.transport.abort()
        self._watches.discard(client)
        client.close()

    async def _forward(
        self,
        requests: asyncio.StreamReader,
        server: asyncio.StreamWriter,
        exchange: _Exchange,
        client: asyncio.StreamWriter,
    ) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                head = (await requests.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"(?im)^content-length: *(\d+)", head)
                body = await requests.readexactly(int(length[1]) if length else 0)
                method, target, _ = head.split(" ", 2)
                cell = _CELL.search(urlsplit(target).path)
                exchange.cell = cell[1] if cell else ""
                exchange.write = _kind_of_write(method, target)
                exchange.is_watch = "watch=true" in target
                exchange.reads_policies = method == "GET" and f"/{POLICIES}" in target
                self._watches.discard(client)
                if exchange.is_watch:
                    self._watches.add(client)
                    head = self._with_expired_version(head, target)
                if self.drops_events and urlsplit(target).path.endswith("/events"):
                    client.write(_CREATED % (len(body), body))
                elif exchange.cell not in self.cut:
                    server.write(head.encode() + body)

    async def _relay(
        self, replies: asyncio.StreamReader, client: asyncio.StreamWriter, exchange: _Exchange
    ) -> None:
        with suppress(OSError):
            while data := await replies.read(1 << 16):
                write, exchange.write = exchange.write, ""
                if write and data.startswith(b"HTTP/1.1 2"):
                    self.writes[exchange.cell, write] += 1
                    if self.cut_after.get(exchange.cell) == (
                        write,
                        self.writes[exchange.cell, write],
                    ):
                        self.cut.add(exchange.cell)
                if exchange.is_watch and b'"reason":"Expired"' in data:
                    self.expiries += 1
                if exchange.cell not in self.cut and not (
                    self.drops_watch_events and exchange.is_watch
                ):
                    client.write(data)
                    if exchange.reads_policies:
                        self._record_policies(exchange, data)

    def _record_policies(self, exchange: _Exchange, data: bytes) -> None:
        received = exchange.tail + data
        exchange.tail = received[-200:]
        for cell, version in _POLICY_VERSION.findall(_CHUNK_HEADER.sub(b"", received)):
            self.policy_deliveries[cell.decode()].setdefault(int(version), time.time())

    def _with_expired_version(self, head: str, target: str) -> str:
        url = urlsplit(target)
        query = parse_qs(url.query)
        watched = f"{url.path} {query.get('labelSelector')} {query.get('fieldSelector')}"
        if self._resumed is None or watched in self._resumed:
            return head
        self._resumed.add(watched)
        return re.sub(r"resourceVersion=\d+", "resourceVersion=1", head, count=1)


def _kind_of_write(method: str, target: str) -> str:
    """Empty for what leaves no state that the operator reads back."""
    found = _RESOURCE.match(urlsplit(target).path)
    if method == "GET" or not found or found[1] == "events" or "dryRun=All" in target:
        return ""
    return f"{method} {found[1]}{found[2] or ''}"
