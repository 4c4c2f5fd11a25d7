"""The WebSocket server. It answers one message at a time, in the order that they come."""

import asyncio
import hmac
import ipaddress
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from fastwam.errors import FastwamError, InputError
from fastwam.runs.signals import handling_stops

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 1
# The library logs a traceback for each stray connection, and a port scan makes many.
_LIBRARY_LOG = logging.getLogger("websockets.fastwam")
_LIBRARY_LOG.setLevel(logging.CRITICAL)


class Answering(Protocol):
    @property
    def greeting(self) -> bytes: ...

    def session(self) -> Callable[[str | bytes], bytes]: ...


@dataclass
class Server:
    """Serves `service` to clients that bring `api_key`, or to all if that is None.

    Attributes:
        refused: How many messages have had an error.
    """

    service: Answering
    api_key: str | None = field(repr=False)
    max_message_bytes: int
    max_connections: int
    refused: int = 0

    def run(self, host: str, port: int, on_ready: Callable[[int], None]) -> None:
        """Serve until a signal says to stop. `on_ready` gets the port, which 0 leaves open."""
        asyncio.run(self._serve(host, port, on_ready))

    async def _serve(self, host: str, port: int, on_ready: Callable[[int], None]) -> None:
        try:
            server = await serve(
                *(self._converse, host, port),
                process_request=self._admit,
                origins=[None],  # or any web page that the user opens could connect
                compression=None,
                max_size=self.max_message_bytes,
                max_queue=1,
                close_timeout=_CLOSING_SECONDS,
                logger=_LIBRARY_LOG,
            )
        except OSError as error:
            raise InputError(f"host={host} port={port} cannot be listened on: {error}") from error
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()

        def stop(*_: object) -> None:
            loop.call_soon_threadsafe(stopped.set)

        with handling_stops(stop):
            async with server:
                on_ready(next(iter(server.sockets)).getsockname()[1])
                await stopped.wait()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        if self.api_key is not None:
            given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
            if not hmac.compare_digest(given, f"Api-Key {self.api_key}".encode()):
                return connection.respond(HTTPStatus.UNAUTHORIZED, "The API key is wrong.\n")
        if len(connection.server.connections) >= self.max_connections:
            reason = f"The server has its limit of {self.max_connections} connections."
            log.warning("%s", reason)
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n")
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):  # a client may leave at any moment
            greeting, respond = self.service.greeting, self.service.session()
            await connection.send(greeting)
            async for message in connection:
                try:
                    answer = respond(message)
                except Exception as error:  # whatever it is, the other clients go on
                    await self._refuse(connection, error)
                    return
                await connection.send(answer)
                await asyncio.sleep(0)  # lets the others in, where one client never waits

    async def _refuse(self, connection: ServerConnection, error: Exception) -> None:
        is_ours = isinstance(error, FastwamError)
        reason = str(error) if is_ours else f"{type(error).__name__}: {error}"
        # Powers of two, so that a client that is stuck in a loop cannot fill the disk.
        if (count := self.refused + 1) < 64 or count.bit_count() == 1:
            log.warning("Refusal %d: %r", count, reason, exc_info=None if is_ours else error)
        self.refused = count
        await connection.send(reason)
        await connection.close(CloseCode.INTERNAL_ERROR, "The message before this one says why.")


def is_loopback(host: str) -> bool:
    """Say whether only this machine can reach `host`."""
    try:
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise InputError(f"host={host} is not an address: {error}") from error
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
