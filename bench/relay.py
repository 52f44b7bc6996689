"""A TCP proxy in front of MinIO that counts requests, and delays each read."""

import asyncio
import os
import re
import threading
from collections import Counter
from urllib.parse import urlparse

REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1.1\r\n")


class Relay:
    def __init__(self, delay: float) -> None:
        self.delay, self.paths, self.kinds = delay, Counter[str](), Counter[str]()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.connect, "127.0.0.1", 0, backlog=1024))
        self.options = {"s3.endpoint": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reads(self, ending: str) -> list[int]:
        """How often each file with this ending was asked for."""
        return [count for path, count in self.paths.items() if path.endswith(ending)]

    async def connect(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection("127.0.0.1", urlparse(os.environ["RIG_MINIO_ENDPOINT"]).port)
        await asyncio.gather(
            self.forward(client, to_server, True), self.forward(server, to_client, False), return_exceptions=True
        )

    async def forward(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, requests: bool) -> None:
        try:
            while data := await source.read(1 << 16):
                if requests and (line := REQUEST_LINE.match(data)):
                    method, path = map(bytes.decode, line.groups())
                    kind = "LIST" if "list-type=" in path else "DELETE" if path.endswith("?delete") else method
                    self.kinds[kind] += 1
                    if method in ("GET", "HEAD"):
                        self.paths[path] += 1
                        await asyncio.sleep(self.delay)
                sink.write(data)
        finally:
            sink.close()
