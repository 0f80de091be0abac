"""examples/notify-webhook, against a web server of the test's own."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.helpers import CHECKOUT

NOTICE = {"status": "started", "rule": "node-down", "text": "job ``` <!channel> é"}


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.mark.parametrize(("status", "exit_status"), [(200, 0), (500, 1), (302, 1)])
def test_it_succeeds_only_if_the_chat_took_the_message(tmp_path, status, exit_status):
    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        server.posts, server.status = [], status
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        (url := tmp_path / "url").write_text(f"http://127.0.0.1:{server.server_port}/secret\n")
        try:
            argv = [sys.executable, "-IS", CHECKOUT / "examples/notify-webhook", url]
            ran = subprocess.run(
                argv, input=json.dumps(NOTICE).encode(), capture_output=True, env={}
            )
        finally:
            server.shutdown()
    assert ran.returncode == exit_status
    assert server.posts == [{"text": "Critical: node-down\n```\njob ''' &lt;!channel&gt; é\n```"}]
    assert b"secret" not in ran.stderr
