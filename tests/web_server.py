"""A server on loopback for gcsfs and fsspec's HTTP client, after Cloud Storage's JSON API.

See https://cloud.google.com/storage/docs/json_api/v1/objects and /storage/docs/transcoding.
"""

import gzip
import json
import re
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Stored:
    content: bytes
    encoding: str | None = None
    status: int = 200
    """Of a download."""


class WebServer(ThreadingHTTPServer):
    """Each object is in the bucket `bucket`, and also a plain page, which knows no ranges."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}
        self.refusal = None
        """The status and the message that answer every request."""

    def put(self, folder, *, packed=False):
        """`packed` is what `gcloud storage cp --gzip-local-all` stores."""
        for path in folder.iterdir():
            content = path.read_bytes()
            stored = Stored(gzip.compress(content), "gzip") if packed else Stored(content)
            self.objects[f"{folder.name}/{path.name}"] = stored

    def handle_error(self, request, client_address):
        """A client may hang up once it has the headers."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        api = re.fullmatch(r"(/download)?/storage/v1/b/bucket/o/?(.*)", url.path)
        name = unquote(api[2] if api else url.path[1:])
        stored = objects.get(name)
        if self.server.refusal:
            self._refuse(*self.server.refusal)
        elif api and not name:
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            items = [self._resource(each) for each in sorted(objects) if each.startswith(prefix)]
            self._send(200, json.dumps({"kind": "storage#objects", "items": items}).encode())
        elif not api and name.endswith("/"):
            links = [f'<a href="{n[len(name) :]}">' for n in objects if n.startswith(name)]
            self._send(200, "".join(links).encode(), {"Content-Type": "text/html"})
        elif stored is None:
            self._refuse(404, "Not Found")
        elif api and not api[1]:
            self._send(200, json.dumps(self._resource(name)).encode())
        elif stored.status != 200:
            self._refuse(stored.status, "not for you")
        else:
            self._download(stored, self.headers["Range"] if api else None)

    do_HEAD = do_GET

    def _download(self, stored, span):
        first, last = map(int, re.findall(r"\d+", span)) if span else (0, len(stored.content))
        headers = {"Content-Encoding": stored.encoding} if stored.encoding else {}
        self._send(206 if span else 200, stored.content[first : last + 1], headers)

    def _resource(self, name):
        stored = self.server.objects[name]
        resource = {"name": name, "size": str(len(stored.content))}
        resource["updated"] = "2026-01-02T03:04:05.678Z"
        return resource | ({"contentEncoding": stored.encoding} if stored.encoding else {})

    def _refuse(self, status, message):
        self._send(status, json.dumps({"error": {"code": status, "message": message}}).encode())

    def _send(self, status, body, headers=None):
        self.send_response(status)
        usual = {"Content-Type": "application/octet-stream", "Content-Length": len(body)}
        for key, value in (usual | (headers or {})).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
