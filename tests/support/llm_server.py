"""An OpenAI-compatible server on loopback that replies from a script."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: str
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Seconds between the body's bytes.
    drip: float = 0


def completion(text, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    return Response(json.dumps({"id": "1", "object": "chat.completion", "choices": [choice]}))


def code(text):
    return completion(f"Here it is.\n```cpp\n{text}\n```\n")


def failure(status, message="no", param=None, **headers):
    return Response(
        json.dumps({"error": {"message": message, "param": param}}), status, {"retry-after-ms": "1"} | headers
    )


class ScriptedServer(ThreadingHTTPServer):
    """Gives the responses in order, and the last one from then on. One may be a function of the first question.

    `vendor` is a function of the request and that response, which gives what a hosted service would in its place.
    """

    daemon_threads = True

    def __init__(self, script, vendor):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.vendor, self.requests, self.headers = list(script), vendor, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def options(self):
        return ["--llm", "--llm-url", self.url, "--llm-model", "scripted"]

    @property
    def everything_sent(self):
        return "\n".join(message["content"] for request in self.requests for message in request["messages"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = server.script[min(len(server.requests), len(server.script) - 1)]
        server.requests.append(request)
        server.headers.append(self.headers)
        response = response(request["messages"][1]["content"]) if callable(response) else response
        response = server.vendor(request, response)
        body = response.body.encode()
        self.send_response(response.status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(body)} | response.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(OSError):
            for piece in [bytes([byte]) for byte in body] if response.drip else [body]:
                self.wfile.write(piece)
                time.sleep(response.drip)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(*script, vendor=lambda request, response: response):
    with ScriptedServer((code(one) if isinstance(one, str) else one for one in script), vendor) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
