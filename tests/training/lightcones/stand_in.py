"""A stand-in for the hdfstream service on the loopback interface, which fails when told to."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h5py
import msgpack
import numpy as np


class StandIn(ThreadingHTTPServer):
    """`fault(path, parameters)` may return "drop", "short", "stall" or "busy" for a request."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path, parameters: None
        self.slices = []
        self.active = self.most_active = 0
        self.lock = threading.Lock()

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up."""


def _array(values):
    values = np.asarray(values)
    header = {
        "nd": True,
        "type": values.dtype.str,
        "kind": "",
        "shape": values.shape,
        "nbytes": values.nbytes,
    }
    return header | {"data": [values.tobytes()]}


def _object(found):
    attributes = {name: _array(value) for name, value in found.attrs.items()}
    if isinstance(found, h5py.Group):
        return {"hdf5_object": "group", "attributes": attributes, "members": dict.fromkeys(found)}
    description = {"type": found.dtype.str, "kind": "", "shape": found.shape}
    return {"hdf5_object": "dataset", "attributes": attributes} | description


def _file(path):
    kind = "application/x-hdf5" if path.suffix == ".hdf5" else "text/plain;charset=UTF-8"
    return {"type": kind, "size": path.stat().st_size, "last_modified": 0}


def _answer(path, parameters):
    if path.is_dir():
        files = {entry.name: _file(entry) for entry in path.iterdir() if entry.is_file()}
        folders = {entry.name: None for entry in path.iterdir() if entry.is_dir()}
        return {"type": "directory", "size": 0, "files": files, "directories": folders}
    if "object" not in parameters:
        return _file(path)
    with h5py.File(path, "r") as file:
        found = file[parameters["object"]]
        if "slice" not in parameters:
            return _object(found)
        return _array(found[tuple(slice(start, start + count) for start, count in parameters["slice"])])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        _, service, relative = self.path.split("/", 2)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parameters = msgpack.unpackb(sent) if sent else {}
        with server.lock:
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            if "slice" in parameters:
                server.slices.append((relative, parameters["object"]))
        status, path = 200, server.root / relative
        try:
            fault = server.fault(relative, parameters)
            body = path.read_bytes() if service == "download" else msgpack.packb(_answer(path, parameters))
        except (OSError, KeyError):
            status, body = 404, msgpack.packb({"error": f"Invalid path specified: {relative}"})
        finally:
            with server.lock:
                server.active -= 1
        if fault == "stall":
            time.sleep(3)
        if fault == "busy":
            status, body = 503, b"busy"
        self.send_response(status)
        if fault != "short":  # without a length, a cut reply looks whole to the HTTP library
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("drop", "short", "stall") else body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
