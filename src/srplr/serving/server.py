"""Starting the server."""

import gc
import logging
import socket
import threading
import webbrowser
from pathlib import Path

import torch
import uvicorn

from srplr.errors import SettingsError
from srplr.serving.app import create_app
from srplr.serving.guard import is_loopback
from srplr.serving.watcher import LiveModel, logger

THREADED_ITEMS = 100_000  # below this, a second thread costs a request more than it saves


def serve(
    folder: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    open_page: bool = False,
) -> None:
    local = is_loopback(host)
    if not local and not api_key:
        raise SettingsError(
            f"Stored histories are personal data: to listen on '{host}', set SRPLR_API_KEY."
        )
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    live, stop = LiveModel(folder), threading.Event()
    if live.model.state.pipeline.n_items < THREADED_ITEMS:
        torch.set_num_threads(1)
    app = create_app(live, local, api_key)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{listener.getsockname()[1]}/"
        print(f"Serving on {address} (Ctrl-C stops it)", flush=True)
        threading.Thread(target=live.watch, args=(stop,), daemon=True).start()
        if open_page:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        gc.freeze()  # a full collection over the imported modules would stall requests
        try:  # no access log: addresses can hold what people searched for
            config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none")
            uvicorn.Server(config).run([listener])
        finally:
            stop.set()
