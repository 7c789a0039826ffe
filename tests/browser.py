"""Drives Chromium through its DevTools pipe, which needs no library."""

import base64
import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess

PROGRAM = shutil.which("chromium")
DESKTOP, PHONE = 1200, 360
_FLAGS = (
    "--headless --no-sandbox --disable-gpu --remote-debugging-pipe --disable-background-networking"
)


class Browser:
    """One tab. `problems` lists what the page threw or was refused, and what else it asked for."""

    def __init__(self, process):
        self.process, self.received, self.session, self.problems = process, b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, until=None, **params):
        """Returns the result, or with `until` waits for that event."""
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        result, waiting = None, {1, until or 1}
        while waiting:
            while b"\0" not in self.received:
                more = self.process.stdout.read(2**20)
                assert more, "Chromium has stopped."
                self.received += more
            text, _, self.received = self.received.partition(b"\0")
            message = json.loads(text)
            assert "error" not in message, message
            waiting -= {message.get("id"), event := message.get("method")}
            result = message.get("result", result)
            is_request = event == "Network.requestWillBeSent"
            if event in ("Runtime.exceptionThrown", "Log.entryAdded") or (
                is_request
                and not message["params"]["request"]["url"].startswith(("data:", self.url))
            ):
                self.problems.append(message)
        return result

    def open(self, path, width=DESKTOP):
        self.url, self.problems = pathlib.Path(path).resolve().as_uri(), []
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Page.navigate", until="Page.loadEventFired", url=self.url)

    def value(self, expression):
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(x => x.textContent)")

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).click()")

    def type(self, selector, text):
        """Replaces what a field holds."""
        self.value(f"document.querySelector({selector!r}).select()")
        self.call("Input.insertText", text=text)

    def scrolls_sideways(self):
        return self.value("document.documentElement.scrollWidth > innerWidth")

    def screenshot(self, path, height):
        clip = {"x": 0, "y": 0, "width": self.value("innerWidth"), "height": height, "scale": 1}
        found = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        pathlib.Path(path).write_bytes(base64.b64decode(found["data"]))


@contextlib.contextmanager
def started(profile):
    """Chromium reads descriptor 3 and writes 4. It keeps its files in the folder `profile`."""
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh", PROGRAM, *_FLAGS.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command.append(f"--user-data-dir={profile}")
    with subprocess.Popen(command, **pipes, bufsize=0, start_new_session=True) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
