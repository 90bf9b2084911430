"""A small JSON-over-HTTPS client that keeps connections open and ignores proxy settings."""

import http.client
import json
import select
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit


class HttpError(Exception):
    """A refusal. `code` is Kubernetes' reason, ARM's error code or Entra's AADSTS code."""

    def __init__(self, request: str, status: int, body: Any, headers: Mapping[str, str]) -> None:
        self.status = status
        self.body = body
        self.headers = headers
        match body:
            case {"error": {"code": code, "message": message}}:
                pass
            case {"error_description": message}:
                code = message.partition(":")[0]
            case {"kind": "Status", "message": message}:
                code = body.get("reason", "")
            case _:
                code, message = "", str(body)
        self.code: str = code
        self.message: str = message
        super().__init__(f"{request}: {status} {code}: {message}")


class Https:
    def __init__(self, url: str, ca_file: Path) -> None:
        self.url = url
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._local = threading.local()

    def connect(self, timeout: float | None = 90) -> http.client.HTTPSConnection:
        address = urlsplit(self.url).netloc
        return http.client.HTTPSConnection(address, context=self._tls, timeout=timeout)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Send `body` as JSON unless it is bytes. Raise `HttpError` for a status from 400 up."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"Content-Type": "application/json", **(headers or {})}
        connection = self._connection()
        try:
            connection.request(method, with_query(path, query or {}), payload, sent)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except BaseException:
            connection.close()
            raise
        is_json = text and "json" in response.getheader("Content-Type", "")
        answer = json.loads(text) if is_json else text
        if response.status >= 400:
            received = {name.lower(): value for name, value in response.getheaders()}
            raise HttpError(f"{method} {path}", response.status, answer, received)
        return answer

    def _connection(self) -> http.client.HTTPSConnection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self.connect()
        connection: http.client.HTTPSConnection = self._local.connection
        # An idle connection is readable only when the server has hung up.
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()
        return connection


def with_query(path: str, query: Mapping[str, Any]) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}{'&' if '?' in path else '?'}{encoded}" if encoded else path
