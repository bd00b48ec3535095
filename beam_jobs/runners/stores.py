"""S3 and Cloud Storage, through the clients that Beam builds from its options.

Beam's own file objects are passed over. They commit a half-written object when closed after an error, fetch 16 MB
for each seek, build a new S3 session for each call, and retry a mistyped endpoint for ten minutes.
So is fsspec: its S3 client accepts only three releases of botocore, and beside the current one pip installs s3fs 0.4.2.
"""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Protocol

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_jobs.runners.beam_internals import options_of_this_process
from matching.errors import InputError


class Store(Protocol):
    def list(self, bucket: str, prefix: str) -> Iterator[tuple[str, int]]:
        """The name and size of each object whose name starts with `prefix`."""

    def size(self, bucket: str, name: str) -> int: ...

    def read(self, bucket: str, name: str, first: int, last: int) -> bytes:
        """The stored bytes from `first` to `last`, both included."""

    def write(self, bucket: str, name: str, data: bytes | memoryview) -> None:
        """The object appears whole or not at all."""

    def copy(self, bucket: str, source: str, name: str) -> None: ...

    def delete(self, bucket: str, names: Sequence[str]) -> None: ...

    def status(self, error: Exception) -> int | None:
        """The HTTP status that the client's error stands for."""


class _S3:
    def __init__(self, options: PipelineOptions) -> None:
        from apache_beam.io.aws.clients.s3.boto3_client import Client

        self._client = Client(options).client

    def list(self, bucket: str, prefix: str) -> Iterator[tuple[str, int]]:
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            yield from ((item["Key"], item["Size"]) for item in page.get("Contents", ()))

    def size(self, bucket: str, name: str) -> int:
        return self._client.head_object(Bucket=bucket, Key=name)["ContentLength"]

    def read(self, bucket: str, name: str, first: int, last: int) -> bytes:
        return self._client.get_object(Bucket=bucket, Key=name, Range=f"bytes={first}-{last}")["Body"].read()

    def write(self, bucket: str, name: str, data: bytes | memoryview) -> None:
        self._client.put_object(Bucket=bucket, Key=name, Body=bytes(data))

    def copy(self, bucket: str, source: str, name: str) -> None:
        self._client.copy_object(Bucket=bucket, Key=name, CopySource={"Bucket": bucket, "Key": source})

    def delete(self, bucket: str, names: Sequence[str]) -> None:
        for start in range(0, len(names), 1000):
            batch = [{"Key": name} for name in names[start : start + 1000]]
            for refusal in self._client.delete_objects(Bucket=bucket, Delete={"Objects": batch}).get("Errors", ()):
                raise OSError(f"{refusal['Key']}: {refusal['Message']}")

    def status(self, error: Exception) -> int | None:
        from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError, PartialCredentialsError

        if isinstance(error, ClientError):
            return error.response["ResponseMetadata"]["HTTPStatusCode"]
        return {NoCredentialsError: 401, PartialCredentialsError: 401, ParamValidationError: 404}.get(type(error))


class _CloudStorage:
    def __init__(self, options: PipelineOptions) -> None:
        from apache_beam.io.gcp.gcsio import create_storage_client

        self._client = create_storage_client(options, use_credentials=not options.view_as(GoogleCloudOptions).no_auth)

    def list(self, bucket: str, prefix: str) -> Iterator[tuple[str, int]]:
        return ((blob.name, blob.size) for blob in self._client.list_blobs(bucket, prefix=prefix))

    def size(self, bucket: str, name: str) -> int:
        blob = self._client.bucket(bucket).blob(name)
        blob.reload()
        return blob.size

    def read(self, bucket: str, name: str, first: int, last: int) -> bytes:
        # Unless asked for the raw bytes, the service ignores the range of an object stored with gzip encoding.
        blob = self._client.bucket(bucket).blob(name)
        return blob.download_as_bytes(start=first, end=last, raw_download=True, checksum=None)

    def write(self, bucket: str, name: str, data: bytes | memoryview) -> None:
        self._client.bucket(bucket).blob(name).upload_from_file(io.BytesIO(data), size=len(data))

    def copy(self, bucket: str, source: str, name: str) -> None:
        found = self._client.bucket(bucket)
        found.copy_blob(found.blob(source), found, name)

    def delete(self, bucket: str, names: Sequence[str]) -> None:
        self._client.bucket(bucket).delete_blobs(names, on_error=lambda already_gone: None)

    def status(self, error: Exception) -> int | None:
        from google.auth.exceptions import RefreshError

        return 401 if isinstance(error, RefreshError) else getattr(error, "code", None)


_STORES: dict[str, tuple[Callable[[PipelineOptions], Store], str, str]] = {
    "s3": (_S3, "boto3", "aws"),
    "gs": (_CloudStorage, "google.cloud.storage", "gcp"),
}


def require_extra(needed_by: str, module: str, extra: str) -> None:
    try:
        found = find_spec(module)
    except ModuleNotFoundError:
        found = None
    if found is None:
        raise InputError(f"{needed_by} needs admatch's extra [{extra}]. In the checkout: pip install '.[{extra}]'")


@contextmanager
def reaching(path: str) -> Iterator[tuple[Store, str, str]]:
    """The store, bucket and object name of a path. What the store's client raises becomes one clear line."""
    scheme, _, rest = path.partition("://")
    bucket, _, name = rest.partition("/")
    if scheme not in _STORES or not bucket:
        raise InputError(f"{path}: give a local path, s3://bucket/name or gs://bucket/name.")
    store = _connect(scheme, options_of_this_process())
    try:
        yield store, bucket, name
    except Exception as error:
        cause, status = " ".join(str(error).split()), store.status(error)
        if status == 404:
            raise InputError(f"{path}: no such bucket or file. Check the path.") from None
        if status in (401, 403):
            raise InputError(f"{path}: access is refused ({cause}). Check the credentials and their rights.") from None
        raise OSError(f"{path}: the store failed ({cause}). Check the endpoint and the network.") from error


@functools.lru_cache(maxsize=8)
def _connect(scheme: str, options: PipelineOptions | None) -> Store:
    kind, module, extra = _STORES[scheme]
    require_extra(f"{scheme}://", module, extra)
    try:
        return kind(options or PipelineOptions([]))
    except Exception as error:
        raise InputError(f"{scheme}://: cannot connect ({error}). Check the endpoint and credentials.") from None
