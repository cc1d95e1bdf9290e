"""Backup repositories in a folder and on a real MinIO, and a relay that gets between collie and MinIO."""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness import BUILD, COLLIE, PATIENCE_SECONDS, Cluster, Node, Output, run, wait_until

MINIO = shutil.which("minio", path=f"{BUILD}/minio/bin:{os.environ['PATH']}")
NO_MINIO = "NOT TESTED: S3, since there is no MinIO; run scripts/install-packages minio"
KEY_ID, SECRET = "sheepfold", "not-a-secret/+="


class Minio(contextlib.AbstractContextManager["Minio"]):
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": KEY_ID,
                    "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
        self._process = subprocess.Popen([str(MINIO), "server", "--quiet", "--address", f"127.0.0.1:{port}",
                                          folder / "data"], env=settings, stdout=subprocess.DEVNULL)

    def await_ready(self) -> None:
        def serves() -> bool:
            with contextlib.suppress(OSError):
                return self.request("GET", "/")[0] == 200
            return False
        wait_until(serves, "MinIO")

    def request(self, method: str, path: str, query: str = "", body: bytes = b"") -> tuple[int, bytes]:
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = urllib.parse.quote(path)
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
                   "x-amz-date": now}
        canonical = "\n".join([method, path, query, *(f"{name}:{value}" for name, value in headers.items()),
                               "", ";".join(headers), headers["x-amz-content-sha256"]])
        scope = [now[:8], "us-east-1", "s3", "aws4_request"]
        claim = ["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()]
        signature = f"AWS4{SECRET}".encode()
        for part in (*scope, "\n".join(claim)):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)}, "
                                    f"SignedHeaders={';'.join(headers)}, Signature={signature.hex()}")
        return self.exchange(method, f"{path}?{query}", body, headers)

    def exchange(self, method: str, path: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        caller = http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)
        with contextlib.closing(caller):
            caller.request(method, path, body, headers)
            response = caller.getresponse()
            return response.status, response.read()

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)


Answer = tuple[int, bytes]
Rule = Callable[[str, str, Callable[[], Answer]], Answer | None]


class Relay(http.server.ThreadingHTTPServer):
    """`rule` gets each request's method and path, and a function that passes it on. None hangs up."""

    request_queue_size = 64

    def __init__(self, minio: Minio, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), RelayedRequest)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.minio = minio
        self.rule: Rule = lambda method, path, forward: forward()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Callers are killed on purpose."""

    def __exit__(self, *details: Any) -> None:
        self.shutdown()
        super().__exit__(*details)


class RelayedRequest(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

        def forward() -> Answer:
            return self.server.minio.exchange(self.command, self.path, body, dict(self.headers))

        whole = len(body) == int(self.headers.get("Content-Length", 0))
        answer = self.server.rule(self.command, self.path, forward) if whole else None
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer[0])
        self.send_header("Content-Length", str(len(answer[1])))
        self.end_headers()
        self.wfile.write(answer[1])

    do_GET = do_PUT = do_DELETE = relay

    def log_message(self, *_: object, **__: object) -> None:
        pass


def s3_error(status: int, code: str) -> Answer:
    return status, f"<Error><Code>{code}</Code><Message>on purpose</Message></Error>".encode()


class Repository:
    """In a folder."""

    def __init__(self, location: object) -> None:
        self.location = str(location)
        self.env: dict[str, str] = {}

    def files(self) -> dict[str, int]:
        found = {}
        for folder, _, names in os.walk(self.location):
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    found[str(path.relative_to(self.location))] = path.stat().st_size
        return found

    def read(self, name: str) -> bytes:
        return Path(self.location, name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        Path(self.location, name).write_bytes(data)

    def remove(self, name: str) -> None:
        Path(self.location, name).unlink()

    def ending(self, suffix: str) -> list[str]:
        return sorted(name for name in self.files() if name.endswith(suffix))

    def size(self) -> int:
        return sum(self.files().values())

    @contextlib.contextmanager
    def flipped(self, name: str, offset: int | None = None) -> Iterator[None]:
        whole = self.read(name)
        damaged = bytearray(whole)
        damaged[len(whole) // 2 if offset is None else offset] ^= 0x10
        self.write(name, bytes(damaged))
        yield
        self.write(name, whole)

    def words(self, verb: str, cluster: Cluster | Node | None, *words: object) -> list[str]:
        """Without a cluster, it names a port that no sheep has."""
        node = cluster.live[0] if isinstance(cluster, Cluster) else cluster
        return [str(word) for word in (COLLIE, "-p", node.port if node else 1, "--timeout", PATIENCE_SECONDS,
                                       "--json", "backup", verb, self.location, *words)]

    def collie(self, verb: str, cluster: Cluster | Node | None, *words: object,
               code: int | None = 0) -> Output:
        return run(*self.words(verb, cluster, *words), env=self.env, code=code)

    @contextlib.contextmanager
    def started(self, verb: str, cluster: Cluster | None,
                *words: object) -> Iterator["subprocess.Popen[bytes]"]:
        """It is killed in the end, unless it has finished."""
        with subprocess.Popen(self.words(verb, cluster, *words), env={**os.environ, **self.env},
                              stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    def save(self, cluster: Cluster, *words: object) -> Any:
        return self.collie("save", cluster, *words).json

    def restore(self, cluster: Cluster, *words: object) -> Any:
        return self.collie("restore", cluster, *words).json

    def prune(self, keep: int) -> Any:
        return self.collie("prune", None, "--keep", keep).json

    def verify(self, code: int = 0) -> Any:
        return self.collie("verify", None, code=code).json

    def tags(self) -> list[str]:
        return [save["tag"] for save in self.collie("list", None).json["saves"]]


class Bucket(Repository):
    """Its prefix has much that needs escaping."""

    def __init__(self, minio: Minio) -> None:
        self.minio, self.bucket, self.prefix = minio, f"b{uuid.uuid4().hex}", "a b/c@d+&=%羊/"
        super().__init__(f"s3://{self.bucket}/{self.prefix}")
        assert minio.request("PUT", f"/{self.bucket}")[0] == 200
        self.env = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": "",
                    "AWS_REGION": "us-east-1", "no_proxy": "127.0.0.1"}
        self.go_through(minio.port)

    def go_through(self, port: int) -> None:
        self.env |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_ENDPOINT_URL_S3": ""}

    def _ask(self, method: str, name: str, body: bytes = b"") -> bytes:
        status, answer = self.minio.request(method, f"/{self.bucket}/{self.prefix}{name}", body=body)
        assert status // 100 == 2, answer
        return answer

    def files(self) -> dict[str, int]:
        found: dict[str, int] = {}
        while True:
            after = urllib.parse.quote(self.prefix + max(found), safe="") if found else ""
            query = "list-type=2" + (f"&start-after={after}" if after else "")
            page = ElementTree.fromstring(self.minio.request("GET", f"/{self.bucket}/", query)[1])
            for entry in page.findall("{*}Contents"):
                name = entry.findtext("{*}Key", "").removeprefix(self.prefix)
                found[name] = int(entry.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") == "false":
                return found

    def read(self, name: str) -> bytes:
        return self._ask("GET", name)

    def write(self, name: str, data: bytes) -> None:
        self._ask("PUT", name, data)

    def remove(self, name: str) -> None:
        self._ask("DELETE", name)


class Line(contextlib.AbstractContextManager["Line"]):
    """Carries TCP to a port on loopback, until `budget` bytes have gone there. Then it is cut."""

    def __init__(self, port: int) -> None:
        self.budget = float("inf")
        self.carried = 0
        self._far_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._far_port))
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket, counts: bool) -> None:
        with source:
            with contextlib.suppress(OSError):
                while (data := source.recv(1 << 16)) and self.carried < self.budget:
                    self.carried += len(data) if counts else 0
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_: object) -> None:
        self.budget = 0
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
