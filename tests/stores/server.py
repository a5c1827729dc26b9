"""An S3 server on a loopback port, for the tests and the benchmark.

It is moto, behind a layer that checks the access key and causes faults, unless STREAMSCALE_TEST_S3
gives the URL of a real server that takes the keys below.
"""

import logging
import os
import secrets
import threading

import boto3

REAL = os.environ.get("STREAMSCALE_TEST_S3")
KEY, SECRET = "TESTKEY123456", "test-secret-654321"


class Server:
    def __init__(self):
        self.requests = []  # Each is the method, the path and the header `Range`.
        self.before = None  # A function of those, whose result may name a fault.
        self._http, self.endpoint = None, REAL
        if not REAL:
            from moto.server import create_backend_app
            from werkzeug.serving import make_server

            logging.getLogger("werkzeug").setLevel(logging.ERROR)
            self._moto = create_backend_app("s3")
            self._http = make_server("127.0.0.1", 0, self._answer, threaded=True)
            self.endpoint = f"http://127.0.0.1:{self._http.port}"
            threading.Thread(target=self._http.serve_forever, daemon=True).start()
        self.settings = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )

    def _answer(self, environ, start):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"], environ.get("HTTP_RANGE")
        self.requests.append(request)
        fault = self.before and self.before(*request)
        if f"={KEY}/" not in (signed := environ["HTTP_AUTHORIZATION"]) or fault == "denied":
            start("403 Forbidden", [("Content-Type", "application/xml")])
            return [f"<Error><Code>AccessDenied</Code><Message>{signed}</Message></Error>".encode()]
        body = b"".join(self._moto(environ, start))
        return [body[: len(body) // 2] if fault == "cut" else body]

    def bucket(self):
        self.client.create_bucket(Bucket=(name := f"streamscale-test-{secrets.token_hex(6)}"))
        return Bucket(self.client, name)

    def close(self):
        if self._http:
            self._http.shutdown()
            self._http.server_close()


class Bucket:
    def __init__(self, client, name):
        self._client, self.name = client, name

    def __str__(self):
        return f"s3://{self.name}"

    def put(self, key, content):
        self._client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self}/{key}"

    def put_folder(self, folder):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(path.relative_to(folder.parent).as_posix(), path.read_bytes())

    def get(self, key):
        return self._client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix=""):
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return [one["Key"] for page in pages for one in page.get("Contents", ())]
