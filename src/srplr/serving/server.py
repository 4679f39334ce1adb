"""Starting and stopping the server."""

import asyncio
import gc
import logging
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import torch
import uvicorn

from srplr.errors import SettingsError
from srplr.jit import kernel
from srplr.serving.app import create_app
from srplr.serving.guard import Access, is_loopback
from srplr.serving.watcher import LiveModel, logger
from srplr.serving.writer import Writer
from srplr.storage.folder import require_model

THREADED_ITEMS = 100_000  # below this, a second thread costs a request more than it saves
GRACE_SECONDS = 2  # for the calls in hand, after SIGTERM or Ctrl-C
SWITCH_SECONDS = 0.0005  # each array operation gives up the GIL, and may wait this long for it


def serve(
    folder: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    open_page: bool = False,
    lists_key: str | None = None,
    read_only: bool = False,
) -> None:
    access = Access(is_loopback(host), api_key, lists_key)
    if not access.local and not api_key:
        raise SettingsError(
            f"Stored histories are personal data: to listen on '{host}', set SRPLR_API_KEY."
        )
    if lists_key and api_key in (None, lists_key):
        raise SettingsError("SRPLR_LISTS_KEY limits no one unless SRPLR_API_KEY is another key.")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    folder = folder.expanduser().absolute()
    require_model(folder)
    _start_numba()
    gc.freeze()  # a full collection over the imported modules would stall requests
    writer, live, stop = Writer(folder, read_only), LiveModel(folder), threading.Event()
    if live.model.info()["items"] < THREADED_ITEMS:
        torch.set_num_threads(1)
    sys.setswitchinterval(SWITCH_SECONDS)
    app = create_app(live, writer, access)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{listener.getsockname()[1]}/"
        manner = "" if writer.writable else ", read-only"
        print(f"Serving on {address} (Ctrl-C stops it{manner})", flush=True)
        threading.Thread(target=live.watch, args=(stop,), daemon=True).start()
        if open_page:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # addresses can hold users' ids, and what they searched for
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=GRACE_SECONDS + 1,
        )
        try:
            _Server(config).run([listener])
        finally:
            stop.set()


@kernel
def _start_numba() -> None:
    """Its first call builds Numba's own tables, which last as long as the modules do."""


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Long calls get a refusal, before uvicorn's own deadline cuts them off."""
        scheduler = self.config.app.state.scheduler  # type: ignore[union-attr]
        asyncio.get_running_loop().call_later(GRACE_SECONDS, scheduler.abandon_jobs)
        await super().shutdown(sockets)
