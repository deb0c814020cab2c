"""Drives a headless Chromium through its debugging pipe, on local files and with no network."""

import base64
import json
import os
import sys

from operating.common import unshare

# Chromium reads commands from descriptor 3, and answers on 4.
WITH_PIPE = (
    "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); os.execvp(sys.argv[1], sys.argv[1:])"
)
FLAGS = [
    "--headless",
    "--no-sandbox",  # It does not start as root or in most containers.
    "--no-zygote",
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, lab):
        command = [*(unshare("--net") or []), "chromium", *FLAGS, f"--user-data-dir={lab.folder}/profile"]
        their_input, self.commands = os.pipe()
        self.answers, their_output = os.pipe()
        no_bus = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], "disabled:")
        environment = {"HOME": lab.folder, "TMPDIR": None, **no_bus}
        self.process = lab.spawn(
            sys.executable, "-c", WITH_PIPE, *command, stdin=their_input, stdout=their_output, env=environment
        )
        os.close(their_input)
        os.close(their_output)
        self.pending, self.events, self.session, self.last_id = b"", [], {}, 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self.commands)
        os.close(self.answers)
        self.process.wait()

    def receive(self):
        while b"\0" not in self.pending:
            chunk = os.read(self.answers, 1 << 20)
            assert chunk, self.process
            self.pending += chunk
        message, _, self.pending = self.pending.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, scheme="light", width=1200, scripts=True):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self.receive()

    @property
    def complaints(self):
        return self.heard("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")

    @property
    def requests(self):
        return [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map((each) => each.innerText)")

    def click(self, selector):
        self.evaluate(f"document.querySelector({selector!r}).click()")

    def type(self, selector, text):
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        self.call("Input.insertText", text=text)

    def screenshot(self, path):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        image = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip={**size, "scale": 1})
        path.write_bytes(base64.b64decode(image["data"]))
