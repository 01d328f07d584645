"""A running `shapelane serve`, and plain clients for it."""

import http.client
import json
import socket
import subprocess
import time

import tritonclient.http as triton

PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def tensor(data, name="x", datatype="FP32", shape=None, **more):
    shape = [1, len(data)] if shape is None else shape
    return {"name": name, "datatype": datatype, "shape": shape, "data": data} | more


def head(path, *lines, method="POST"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *lines, "", ""]).encode()


def message(model, *inputs, **more):
    """A whole inference request, as it is sent."""
    body = json.dumps({"inputs": inputs} | more).encode()
    return head(f"/v2/models/{model}/infer", f"Content-Length: {len(body)}") + body


def receive(connection):
    """The next response, with its body as `text`."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    response.text = response.read().decode()
    return response


class Server:
    """On a port of its own choosing."""

    def __init__(self, program, *words, **options):
        provider = [] if "--provider" in words else ["--provider", "cpu"]
        words = [program, "serve", *words, *provider, "--port", "0", "--json"]
        self.process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
        self.connections = []
        text = ""
        while not text.endswith("\n}\n") and (line := self.process.stdout.readline()):
            text += line
        self.announced = json.loads(text)
        self.port = self.announced["port"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        for connection in self.connections:
            connection.close()

    def triton(self, **options):
        return triton.InferenceServerClient(f"127.0.0.1:{self.port}", **options)

    def send(self, data=b""):
        """A new connection, on which `data` has been sent."""
        self.connections.append(socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        self.connections[-1].sendall(data)
        return self.connections[-1]

    def request(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def infer(self, model, *inputs, status=200, **more):
        response = receive(self.send(message(model, *inputs, **more)))
        assert response.status == status, response.text
        return json.loads(response.text)

    def metrics(self):
        lines = self.request("/metrics").text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def await_metric(self, name, value):
        eventually(lambda: self.metrics().get(name) == value)
