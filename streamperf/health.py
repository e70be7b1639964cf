"""Liveness and readiness of a long-running role, for an orchestrator and for the role itself."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from streamperf.errors import StreamperfError

log = logging.getLogger(__name__)

STALLED_EXIT_STATUS = 3


class Vitals:
    """Ends the process when `beat` is not called for `stall_timeout` seconds.

    Both the watchdog and the checks have threads of their own, so that they work when the event loop hangs.
    """

    def __init__(self, stall_timeout: float, metrics: Callable[[], bytes] | None = None) -> None:
        self._metrics = metrics
        self.ready = False
        self._stall_timeout = stall_timeout
        self._silence = 0.0

    def beat(self) -> None:
        """Say that the role has just made progress, or has just found that there is nothing to do."""
        self._silence = 0.0

    def start(self, address: str | None = None) -> None:
        """Start the watchdog, and the checks if there is an address, as [HOST:]PORT."""
        if address:
            threading.Thread(target=self._listen(address).serve_forever, args=(60,), daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        # Counting sleeps leaves out the time in which the whole process was frozen.
        while self._silence < self._stall_timeout:
            time.sleep(1)
            self._silence += 1
        log.critical("no progress for %.0f s, so exiting; `streamperf status` may say why", self._silence)
        os._exit(STALLED_EXIT_STATUS)

    def _checks(self) -> dict[str, bool]:
        return {
            "/livez": self._silence < self._stall_timeout * 0.75,
            "/readyz": self.ready and self._silence < 10,
        }

    def _listen(self, address: str) -> ThreadingHTTPServer:
        checks, metrics = self._checks, self._metrics

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                passed = checks().get(self.path)
                kind, body = "application/json", json.dumps({"ok": bool(passed)}).encode() + b"\n"
                if metrics and self.path == "/metrics":
                    passed, kind, body = True, "text/plain; version=0.0.4; charset=utf-8", metrics()
                self.send_response(404 if passed is None else 200 if passed else 503)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                log.debug(format, *args)

        host, _, port = address.rpartition(":")
        try:
            return ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
        except (OSError, ValueError, OverflowError) as error:
            raise StreamperfError(f"cannot answer health checks on {address}: {error}") from None
