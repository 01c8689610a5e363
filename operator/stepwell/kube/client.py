"""HTTP to the API server, with the credentials that the kubernetes client finds.

That client's generated models are never built. They cost far more time and memory than the few
fields that Stepwell reads.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from time import sleep
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from msgspec import Raw, Struct

from stepwell.kube.answers import WatchEvent, error_of_response, read_event
from stepwell.kube.credentials import Credentials, NoCredentials
from stepwell.kube.errors import ApiError, NotFound, Unreachable
from stepwell.kube.retry_after import RetryAfter
from stepwell.manifests.kinds import Kind
from stepwell.manifests.wire import Json

PAGE_SIZE = 500
CONNECT_SECONDS = 3
PATIENCE_SECONDS = 3  # the most that one call waits, in all, when the server says to retry
WATCH_OVERTIME = 5  # past the time at which the server should end it

_IDLE_CONNECTIONS = 32
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Metadata(Struct, rename="camel", gc=False):
    uid: str = ""
    name: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Stub(Struct, gc=False):
    """Any object, with all but its identity skipped."""

    metadata: Metadata


class Page(Struct):
    metadata: Metadata
    items: list[Raw] | None = None


class _Stubs(Struct):
    items: list[Stub] | None = None


def path_of(kind: Kind, namespace: str = "", name: str = "", subresource: str = "") -> str:
    root = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
    parts = ("namespaces" if namespace else "", namespace, kind.plural, name, subresource)
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


class Client:
    """A pool of connections. Thread-safe. `before_write` raises to forbid a write."""

    def __init__(
        self,
        credentials: Credentials,
        before_write: Callable[[], None] = lambda: None,
        timeout: float = 15,
    ) -> None:
        self.credentials = credentials
        self._before_write, self._timeout = before_write, timeout
        self._lock = threading.Lock()
        self._retry_after = RetryAfter()
        self._configuration: Any = None
        self._pool: urllib3.PoolManager

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json:
        return self._json("GET", path_of(kind, namespace, name))

    def list(self, kind: Kind, field_selector: str = "", namespace: str = "") -> Sequence[Json]:
        pages = self.pages(kind, field_selector, namespace)
        return [msgspec.json.decode(item) for page in pages for item in page.items or ()]

    def pages(self, kind: Kind, field_selector: str = "", namespace: str = "") -> Iterator[Page]:
        """A consistent list, with one page in memory at a time."""
        query = {"fieldSelector": field_selector, "limit": str(PAGE_SIZE)}
        while True:
            with self._request("GET", path_of(kind, namespace), query) as response:
                page = msgspec.json.decode(response.read(), type=Page)
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    def names(self, kind: Kind, field_selector: str = "", version: int = 0) -> dict[str, str]:
        """By UID, from a list of metadata alone.

        It is consistent or, given a `version`, from the server's cache and at least that new.
        """
        query, headers = {"fieldSelector": field_selector}, {"Accept": _METADATA_ONLY}
        if version:
            query |= {"resourceVersion": str(version), "resourceVersionMatch": "NotOlderThan"}
        with self._request("GET", path_of(kind), query, headers) as response:
            stubs = msgspec.json.decode(response.read(), type=_Stubs)
        return {stub.metadata.uid: stub.metadata.name for stub in stubs.items or ()}

    def watch(
        self,
        kind: Kind,
        field_selector: str,
        version: str,
        seconds: int,
        opened: Callable[[], None],
    ) -> Iterator[WatchEvent]:
        """The changes since `version`, and bookmarks, until the server ends the watch."""
        query = {
            "watch": "true",
            "fieldSelector": field_selector,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        with self._request(
            "GET", path_of(kind), query, timeout=seconds + WATCH_OVERTIME
        ) as response:
            opened()
            for line in response:
                yield read_event(line)

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json | Sequence[Json],
        *,
        namespace: str = "",
        subresource: str = "",
    ) -> Json:
        style = "merge-patch+json" if isinstance(patch, Mapping) else "json-patch+json"
        return self._json("PATCH", path_of(kind, namespace, name, subresource), patch, style)

    def create(self, kind: Kind, obj: Json) -> Json:
        return self._json("POST", path_of(kind, obj["metadata"].get("namespace", "")), obj)

    def update(self, kind: Kind, obj: Json) -> Json:
        """Compare-and-set, on the resourceVersion in `obj`."""
        metadata = obj["metadata"]
        path = path_of(kind, metadata.get("namespace", ""), metadata["name"])
        return self._json("PUT", path, obj)

    def evict(self, namespace: str, name: str, uid: str) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        self._json("POST", path_of(Kind.POD, namespace, name, "eviction"), eviction)

    def create_event(self, event: Json) -> None:
        namespace = quote(event["metadata"]["namespace"] or "default", safe="")
        self._json("POST", f"/api/v1/namespaces/{namespace}/events", event)

    def _json(self, method: str, path: str, body: object = None, style: str = "json") -> Json:
        query = {} if body is None else {"fieldManager": "stepwell"}
        encoded = None if body is None else msgspec.json.encode(body)
        headers = {"Content-Type": f"application/{style}"}
        with self._request(method, path, query, headers, encoded) as response:
            return msgspec.json.decode(response.read(), type=Json)

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str] = {},
        body: bytes | None = None,
        timeout: float | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        target = f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
        self._retry_after.check(method, path)
        try:
            response = self._send(method, target, headers, body, timeout or self._timeout)
            try:
                yield response
            finally:
                if not response.closed:  # left half read, so it cannot carry another request
                    response.close()
                response.release_conn()
        except ApiError as error:
            self._retry_after.note(method, path, error)
            raise
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # What killed this connection may have killed the idle ones, silently.
            self._configuration = None
            cause = error.__cause__ or error
            raise Unreachable(f"cannot reach {self.credentials.server}: {cause}") from error
        except msgspec.DecodeError as error:
            raise ApiError(f"{self.credentials.server} sent an unreadable answer") from error
        except NoCredentials as error:
            raise ApiError(str(error)) from error

    def _send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float,
    ) -> urllib3.BaseHTTPResponse:
        """Returns a success. Tries again with fresh credentials, and after a short Retry-After."""
        has_refreshed, patience = False, float(PATIENCE_SECONDS)
        while True:
            configuration, pool = self._connections()
            sent = {"User-Agent": "stepwell", **headers, **self.credentials.headers()}
            if method != "GET":
                self._before_write()
            response = pool.request(
                method,
                configuration.host + target,
                body=body,
                headers=sent,
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
                retries=False,
                preload_content=False,
            )
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                return response
            path = target.partition("?")[0]
            error = error_of_response(path, response.status, response.headers, response.read())
            response.release_conn()
            # After any other failure a write may have landed, and its repeat would conflict.
            is_repeatable = method == "GET" or response.status == HTTPStatus.TOO_MANY_REQUESTS
            if response.status == HTTPStatus.UNAUTHORIZED and not has_refreshed:
                has_refreshed = True
                self.credentials.refresh(configuration)
            elif is_repeatable and 0 < error.retry_after <= patience:
                patience -= error.retry_after
                sleep(error.retry_after)
            else:
                raise error

    def _connections(self) -> tuple[Any, urllib3.PoolManager]:
        """Fresh credentials get a fresh pool, as they may bring a new client certificate."""
        with self._lock:
            configuration = self.credentials.configuration
            if configuration is not self._configuration:
                self._pool = _new_pool(self.credentials)
                self._configuration = configuration
            return configuration, self._pool


def require_crds(api: Client) -> None:
    for kind in (Kind.NODE_GROUP, Kind.NODE_BUDGET):
        try:
            api.names(kind)
        except NotFound:
            mend = "install the Helm chart, or kubectl apply -f crds/"
            raise ApiError(f"the cluster has no {kind.kind} CRD: {mend}") from None


def _new_pool(credentials: Credentials) -> urllib3.PoolManager:
    options: dict[str, Any] = {
        "ssl_context": credentials.tls(),
        "server_hostname": credentials.configuration.tls_server_name,
        "maxsize": _IDLE_CONNECTIONS,
    }
    proxy = credentials.proxy()
    return urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)
