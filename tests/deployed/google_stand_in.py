"""A stand-in on loopback for as much of Cloud Storage's and Dataflow's REST interfaces as admatch uses."""

import base64
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

BUCKET, PAGE_SIZE = "bucket", 5


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.uploads, self.jobs = {}, [], []
        self.refuses_upload = lambda name: False
        self.execute = lambda job: None
        """Called when a job's state is first asked for. What it returns is the job's error."""
        self.outcomes, self.cancelled, self.stays_running = {}, [], False

    @property
    def url(self):
        return f"http://localhost:{self.server_port}"  # Beam speaks REST only to an endpoint spelt this way


@contextmanager
def serving():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        url = urlsplit(self.path)
        self.query, self.body = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
        for method, pattern, action in _ROUTES:
            if method == self.command and (found := re.fullmatch(pattern, url.path)):
                try:
                    return action(self, *map(unquote, found.groups()))
                except KeyError:
                    break
        return self.reply({"error": {"code": 404, "message": "Not Found"}}, 404)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *_):
        pass

    def reply(self, content, status=200, headers=()):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def description(self, name):
        content = self.server.objects[name]
        checksum = base64.b64encode(google_crc32c.Checksum(content).digest()).decode()
        return {"bucket": BUCKET, "name": name, "size": str(len(content)), "crc32c": checksum}

    def list_objects(self):
        prefix, after = self.query.get("prefix", ""), self.query.get("pageToken", "")
        names = [name for name in sorted(self.server.objects) if name.startswith(prefix) and name > after]
        more = {"nextPageToken": names[PAGE_SIZE - 1]} if len(names) > PAGE_SIZE else {}
        self.reply({"items": [self.description(name) for name in names[:PAGE_SIZE]], **more})

    def download(self, name):
        content = self.server.objects[name]
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self.reply(content[first : last + 1], 206, [("Content-Range", f"bytes {first}-{last}/{len(content)}")])

    def delete(self, name):
        del self.server.objects[name]
        self.reply(b"", 204)

    def upload(self):
        if self.query["uploadType"] == "resumable":
            self.server.uploads.append(json.loads(self.body)["name"])
            return self.reply(b"", headers=[("Location", f"{self.server.url}/resume/{len(self.server.uploads) - 1}")])
        boundary = b"--" + self.headers.get_param("boundary").encode()
        about, content = (part.partition(b"\r\n\r\n")[2][:-2] for part in self.body.split(boundary)[1:3])
        return self.store(json.loads(about)["name"], content)

    def resume(self, upload):
        assert self.headers["Content-Range"].endswith(f"/{len(self.body)}"), "an upload of several chunks"
        self.store(self.server.uploads[int(upload)], self.body)

    def store(self, name, content):
        if self.server.refuses_upload(name):
            return self.reply({"error": {"code": 403, "message": "No right to create objects"}}, 403)
        self.server.objects[name] = content
        return self.reply(self.description(name))

    def create_job(self):
        self.server.jobs.append(json.loads(self.body))
        self.reply({"id": f"job-{len(self.server.jobs) - 1}", "currentState": "JOB_STATE_PENDING"})

    def job_state(self, number):
        if first_time := number not in self.server.outcomes:
            self.server.outcomes[number] = self.server.execute(self.server.jobs[int(number)])
        ended = "FAILED" if self.server.outcomes[number] else "DONE"
        state = "RUNNING" if first_time or self.server.stays_running else ended
        self.reply({"id": f"job-{number}", "currentState": f"JOB_STATE_{state}"})

    def cancel_job(self, number):
        self.server.cancelled.append(number)
        self.reply({"id": f"job-{number}"})

    def job_messages(self, number):
        message = {"time": "2026-03-08T00:00:00Z", "messageImportance": "JOB_MESSAGE_ERROR"}
        error = self.server.outcomes.get(number)
        self.reply({"jobMessages": [{**message, "messageText": error}] if error else []})


_JOBS = "/v1b3/projects/[^/]+/locations/[^/]+/jobs"
_ROUTES = [
    ("GET", f"/storage/v1/b/{BUCKET}", lambda handler: handler.reply({"name": BUCKET})),
    ("GET", f"/storage/v1/b/{BUCKET}/o", _Handler.list_objects),
    ("GET", f"/storage/v1/b/{BUCKET}/o/(.+)", lambda handler, name: handler.reply(handler.description(name))),
    ("GET", f"/download/storage/v1/b/{BUCKET}/o/(.+)", _Handler.download),
    ("DELETE", f"/storage/v1/b/{BUCKET}/o/(.+)", _Handler.delete),
    ("POST", f"/upload/storage/v1/b/{BUCKET}/o", _Handler.upload),
    ("PUT", r"/resume/(\d+)", _Handler.resume),
    ("POST", _JOBS, _Handler.create_job),
    ("GET", rf"{_JOBS}/job-(\d+)", _Handler.job_state),
    ("PUT", rf"{_JOBS}/job-(\d+)", _Handler.cancel_job),
    ("GET", rf"{_JOBS}/job-(\d+)/messages", _Handler.job_messages),
]
