"""Servers for the tests of the app. Each has a thread, since Playwright keeps an event loop running in the main one."""

import contextlib
import socket
import threading
from dataclasses import dataclass

import pytest
import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal

from tests.server import history
from tests.server.tenants import Served, add_runs, serving
from tests.store.logs import open_writer
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.state.fold import fold
from tiphys.controller.server.access.caller import Owner
from tiphys.controller.server.app import new_app
from tiphys.controller.service.workers.journal import Journal
from tiphys.store import open_log
from tiphys.store.records import Stream


@dataclass
class Site:
    served: Served
    portal: BlockingPortal

    def append(self, log, after, until):
        """Logs a run's events after one position and up to another, as its controller would."""

        async def append():
            workflow, state = log[0].event, fold(log[:until])
            stream = Stream(workflow.uid, CONTROLLER_ORIGIN, workflow.namespace, workflow.name)
            async with open_writer(self.served.log) as writer:
                await Journal(writer, stream, after).append(log[after:until], state, close=state.finished)

        self.portal.call(append)


@contextlib.contextmanager
def site_in(folder):
    """`tiphys serve`, over the runs of `tests.server.history`."""
    with start_blocking_portal() as portal, pytest.MonkeyPatch.context() as monkeypatch:
        portal.call(add_runs, log := folder / "log.db", *history.runs())
        with portal.wrap_async_context_manager(serving(log, history.cluster(), folder, monkeypatch)) as served:
            yield Site(served, portal)


@contextlib.contextmanager
def local_site(log, key):
    """The URL of what `tiphys ui` serves."""
    config = uvicorn.Config(new_app(open_log(log), Owner(key)), log_config=None, ws="none", timeout_graceful_shutdown=0)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
