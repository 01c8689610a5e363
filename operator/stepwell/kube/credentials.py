"""Find the cluster and who we are in it, by the kubernetes client's own loaders."""

import logging
import os
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import incluster_config, kube_config

_kube_config: Any = kube_config  # neither is annotated
_incluster_config: Any = incluster_config

_ACCOUNT_NAMESPACE = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")


class NoCredentials(Exception):
    """The message is written for the user."""


class Credentials:
    """Thread-safe. `configuration` is replaced, never changed, when credentials are read again."""

    def __init__(self, source: str, load: Callable[[Any], str]) -> None:
        """`load` fills in a client configuration, and returns its default namespace."""
        self._source, self._load = source, load
        self._lock = threading.Lock()
        self.configuration, self.namespace = self._read()

    @classmethod
    def for_operator(cls) -> Self:
        if paths := os.environ.get("KUBECONFIG"):
            return cls.from_kubeconfig(paths)
        if not _in_a_pod():
            raise NoCredentials("no cluster to run in: set KUBECONFIG, or run in a pod")
        return cls.in_cluster()

    @classmethod
    def for_user(cls, kubeconfig: str | None, context: str | None) -> Self:
        """In kubectl's order."""
        paths = kubeconfig or os.environ.get("KUBECONFIG")
        default = Path.home() / ".kube" / "config"
        if not (paths or context or default.exists()) and _in_a_pod():
            return cls.in_cluster()
        return cls.from_kubeconfig(paths or str(default), context)

    @classmethod
    def from_kubeconfig(cls, paths: str, context: str | None = None) -> Self:
        def load(configuration: Any) -> str:
            files = _kube_config.KubeConfigMerger(paths)
            if files.config is None:
                raise FileNotFoundError("no such file")
            nonlocal context
            loader = _kube_config.KubeConfigLoader(
                files.config, context, config_base_path=None, config_persister=files.save_changes
            )
            _load_checking_the_plugin(loader, configuration)
            # A later `kubectl config use-context` must not move us to another cluster.
            context = loader.current_context["name"]
            return str(loader.current_context["context"].get("namespace") or "default")

        return cls(f"the kubeconfig {paths}", load)

    @classmethod
    def in_cluster(cls) -> Self:
        def load(configuration: Any) -> str:
            _incluster_config.load_incluster_config(configuration)
            return _ACCOUNT_NAMESPACE.read_text().strip()

        return cls("the pod's service account", load)

    @property
    def server(self) -> str:
        return str(self.configuration.host)

    def proxy(self) -> str | None:
        """The proxy to use, by the kubeconfig and the environment."""
        return _proxy(self.configuration)

    def tls(self) -> ssl.SSLContext:
        """A new context, from the certificate files as they are now."""
        return _tls(self.configuration)

    def headers(self) -> dict[str, str]:
        """May block: a token near its expiry is renewed here, perhaps by an exec plugin."""
        with self._lock:
            token = self.configuration.auth_settings().get("BearerToken", {}).get("value")
        return {"Authorization": token.strip()} if token else {}

    def refresh(self, rejected: Any) -> None:
        """Read everything again after a 401 under `rejected`, unless another thread has."""
        with self._lock:
            if self.configuration is rejected:
                self.configuration, _ = self._read()

    def _read(self) -> tuple[Any, str]:
        configuration = Configuration()
        try:
            namespace = self._load(configuration)
            _check_usable(configuration)
        except Exception as error:  # the loaders raise whatever a malformed file leads them to
            cause = " ".join(str(error).split())
            raise NoCredentials(f"cannot use {self._source}: {cause}") from error
        return configuration, namespace


def _load_checking_the_plugin(loader: Any, configuration: Any) -> None:
    """The loader only logs an exec plugin's failure, and goes on without a credential."""
    complaints: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        is_complaint = record.module == "kube_config"
        if is_complaint:
            complaints.append(record.getMessage())
        return not is_complaint

    logging.root.addFilter(divert)
    try:
        loader.load_and_set(configuration)
    finally:
        logging.root.removeFilter(divert)
    plugin = loader._user and loader._user.safe_get("exec")
    if plugin and not (configuration.api_key or configuration.cert_file):
        said = ". ".join(filter(None, [*complaints, plugin.get("installHint")]))
        raise NoCredentials(f"its plugin {plugin.get('command')} gave no credential: {said}")


def _check_usable(configuration: Any) -> None:
    """Raise now for what would otherwise fail every connection."""
    _tls(configuration)
    scheme = urlsplit(_proxy(configuration) or "").scheme
    if scheme.startswith("socks"):
        raise NoCredentials(f"a {scheme} proxy is not supported, only http and https")


def _proxy(configuration: Any) -> str | None:
    if not configuration.proxy:
        return None
    is_exempt = should_bypass_proxies(configuration.host, no_proxy=configuration.no_proxy or "")
    return None if is_exempt else str(configuration.proxy)


def _tls(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13 is strict by default, and so refuses a CA without key identifiers, which
    # long-lived EKS and GKE clusters have. The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context


def _in_a_pod() -> bool:
    return incluster_config.SERVICE_HOST_ENV_NAME in os.environ
