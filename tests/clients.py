"""Talking to the server, and running the command as a process of its own."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager

from fastapi.testclient import TestClient

from oddsmith.serving.app import make_app
from oddsmith.serving.service import Service


def client_of(model, folder, token=None):
    service = Service(model.model_, model.history_, folder / "events.sqlite", {})

    @contextmanager
    def opened():
        with closing(service), TestClient(make_app(service, token), "http://localhost") as client:
            yield client

    return opened()


def records(frame):
    return json.loads(frame.write_json())


@contextmanager
def started(*arguments, module="oddsmith"):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, words):
    """The first line of standard error that holds the words."""
    seen = []
    for line in process.stderr:
        if words in line:
            return line
        seen.append(line)
    raise AssertionError("".join(seen))
