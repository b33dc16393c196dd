"""A reverse proxy on loopback that serves an exporter under a path prefix."""

import contextlib
import http.server
import threading

PREFIX = "/hosts/node7"


@contextlib.contextmanager
def reverse_proxy(exporter, host=None):
    """Yields its URL. With `host`, that is the name by which it asks the exporter."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{PREFIX}/"):
                self.send_error(404)
                return
            headers = {"Authorization": self.headers["Authorization"], "Host": host}
            given = {name: value for name, value in headers.items() if value}
            reply = exporter.get(self.path.removeprefix(PREFIX), headers=given)
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(reply.body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        finally:
            server.shutdown()
