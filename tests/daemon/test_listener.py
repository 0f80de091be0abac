import socket
import threading
from http.client import HTTPConnection

from tests.helpers import eventually
from torquewatch.daemon import listener
from torquewatch.daemon.loop import Daemon


def test_the_daemon_watches_without_its_metrics_address_and_binds_it_later(
    sim, watch, monkeypatch, caplog
):
    monkeypatch.setattr(listener, "_TRY_EVERY", 0)
    taken, polls = socket.create_server(("127.0.0.1", 0)), []
    port = taken.getsockname()[1]
    site = watch(sim, metrics={"listen": f"127.0.0.1:{port}"}).site
    daemon = Daemon(site, sim.runner("root"), sim.clock, "root@head", 600, polls.append)
    (thread := threading.Thread(target=daemon.run)).start()

    def scrape():
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/metrics")
        return connection.getresponse().read()

    try:
        with taken:
            eventually(lambda: len(polls) > 3)
        assert b"torquewatch_polls_total" in eventually(scrape)
    finally:
        daemon.stop()
        thread.join()
    assert caplog.text.count("cannot serve metrics") == 1
