"""A small Kubernetes client that speaks plain dictionaries and is safe across threads.

A kind is named as in a manifest (`Pod`), with its group where two share a name
(`PodGroup.scheduling.volcano.sh`).
"""

import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3

from stepwell_lab.process import LOOPBACK, poll
from stepwell_lab.tools import LabError

Object = dict[str, Any]
Objects = list[Object]

_JSON = "application/json"
_DISCOVERY = f"{_JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PATCHES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class ApiError(LabError):
    """The API server refused a request or, with status 0, could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFound(ApiError, LookupError):
    pass


class _Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool


class Api:
    def __init__(self, port: int, authority: Path, token: str) -> None:
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._resources: dict[str, _Resource] = {}
        tls = ssl.create_default_context(cafile=authority)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the lab's authority is an old-style one
        self._pool = urllib3.HTTPSConnectionPool(
            LOOPBACK, port, ssl_context=tls, maxsize=16, retries=False, timeout=120
        )

    def create(self, body: Object) -> Object:
        return self.request("POST", self._path_of(body, named=False), body)

    def apply(self, body: Object) -> Object:
        """Create or update by server-side apply. Unknown fields are refused."""
        query = "?fieldManager=lab&force=true&fieldValidation=Strict"
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return self.request("PATCH", self._path_of(body, named=True) + query, body, headers)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.request("GET", self.path(kind, name, namespace))

    def list(self, kind: str, namespace: str = "", **query: str) -> Objects:
        """From every namespace by default. `query` takes `labelSelector` and the like."""
        path = f"{self.path(kind, '', namespace)}?{urlencode(query)}"
        return self.request("GET", path)["items"] or []

    def patch(
        self,
        kind: str,
        name: str,
        patch: Object | Objects,
        namespace: str = "default",
        *,
        subresource: str = "",
        style: Literal["merge", "strategic", "json"] = "merge",
    ) -> Object:
        path = self.path(kind, name, namespace, subresource)
        return self.request("PATCH", path, patch, {"Content-Type": _PATCHES[style]})

    def delete(self, kind: str, name: str, namespace: str = "default", **options: Any) -> None:
        """Delete, if it exists. `options` are DeleteOptions, such as `gracePeriodSeconds`."""
        try:
            body = {"propagationPolicy": "Background", **options}
            self.request("DELETE", self.path(kind, name, namespace), body)
        except NotFound:
            return

    def watch(self, kind: str, **query: str) -> Iterator[tuple[str, Object]]:
        """Every object as ADDED, then each change, until the server or the network ends it."""
        query = {"watch": "true", "resourceVersion": "0", **query}
        path = f"{self.path(kind)}?{urlencode(query)}"
        try:
            with self._pool.request(
                "GET", path, headers=self._authorization, preload_content=False, timeout=None
            ) as response:
                if response.status != 200:
                    raise ApiError(response.status, response.data.decode())
                for line in response:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        return
                    yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"watching {kind}: {error}") from error

    def request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] = {}
    ) -> Object:
        headers = {**self._authorization, "Accept": _JSON, "Content-Type": _JSON, **headers}
        data = None if body is None else msgspec.json.encode(body)
        try:
            response = self._pool.urlopen(method, path, data, headers)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from error
        is_json = response.headers.get("Content-Type", "").startswith(_JSON)
        answer: Object = (
            msgspec.json.decode(response.data) if is_json else {"message": response.data.decode()}
        )
        if response.status >= 400:
            refusal = NotFound if response.status == 404 else ApiError
            raise refusal(response.status, f"{method} {path}: {answer.get('message')}")
        return answer

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except ApiError:
            return False
        return True

    def path(self, kind: str, name: str = "", namespace: str = "", subresource: str = "") -> str:
        # A new CRD takes a moment to show in discovery.
        resource = self._resources.get(kind) or poll(lambda: self._discover().get(kind), 10)
        if resource is None:
            raise NotFound(404, f"the API server has no kind {kind}")
        scope = f"namespaces/{namespace}" if resource.namespaced and namespace else ""
        return "/".join(filter(None, [resource.root, scope, resource.plural, name, subresource]))

    def serves(self, kind: str) -> bool:
        """For a built-in kind, which an older Kubernetes may lack."""
        return kind in (self._resources or self._discover())

    def forget_kinds(self) -> None:
        """Discover them afresh, after a CRD has gone."""
        self._resources = {}

    def close(self) -> None:
        self._pool.close()

    def _path_of(self, body: Object, *, named: bool) -> str:
        group, _, _ = body["apiVersion"].rpartition("/")
        kind = f"{body['kind']}.{group}" if group else body["kind"]
        name = body["metadata"]["name"] if named else ""
        return self.path(kind, name, body["metadata"].get("namespace", "default"))

    def _discover(self) -> dict[str, _Resource]:
        found: dict[str, _Resource] = {}
        for base in ("/api", "/apis"):
            for group in self.request("GET", base, headers={"Accept": _DISCOVERY})["items"]:
                name, version = group["metadata"].get("name", ""), group["versions"][0]
                root = "/".join(filter(None, [base, name, version["version"]]))
                for entry in version.get("resources", ()):
                    kind = entry["responseKind"]["kind"]
                    resource = _Resource(root, entry["resource"], entry["scope"] == "Namespaced")
                    found.setdefault(kind, resource)
                    found[f"{kind}.{name}"] = resource
        self._resources = found
        return found
