"""Serves the metrics, from the moment that their address can be bound."""

import time
from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry, start_http_server

from torquewatch.daemon.log import log
from torquewatch.settings.config import Metrics

_TRY_EVERY = 5


class Listener:
    """At boot, the address may come up after the daemon. Watching does not wait for it."""

    def __init__(self, settings: Metrics, registry: CollectorRegistry) -> None:
        self._settings, self._registry = settings, registry
        self._server: WSGIServer | None = None
        self._next_try, self._fault = 0.0, ""

    def keep_up(self) -> None:
        """Tries to bind the address, unless it is bound or was just tried. Call it often."""
        listen = self._settings.listen
        if self._server or not listen or time.monotonic() < self._next_try:
            return
        host, port = self._settings.address
        try:
            self._server, _ = start_http_server(port, host, self._registry)
        except (OSError, UnicodeError) as error:  # the second: a host's name that cannot be one
            fault = getattr(error, "strerror", None) or str(error)
            if fault != self._fault:
                log.error(
                    "cannot serve metrics on %s: %s. torquewatch keeps watching, and tries that "
                    "address again every %d s. If it is wrong, correct metrics.listen and restart",
                    listen,
                    fault,
                    _TRY_EVERY,
                )
            self._next_try, self._fault = time.monotonic() + _TRY_EVERY, fault
        else:
            if self._fault:
                log.info("now serving metrics on %s", listen)

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
