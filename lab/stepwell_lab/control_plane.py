"""A real Kubernetes control plane on loopback, in a temporary folder."""

import json
import secrets
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from stepwell_lab import environment
from stepwell_lab.api import Api, Object
from stepwell_lab.certificate import write_certificates
from stepwell_lab.process import LOOPBACK, Process, free_ports, run
from stepwell_lab.tools import KUBERNETES, Progress, silent, tool

_PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
_CONTROLLERS = (
    "daemonset",
    "deployment",
    "disruption",
    "garbagecollector",
    "job",
    "namespace",
    "nodelifecycle",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resource-claim-controller",
    "serviceaccount",
    "statefulset",
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class Request(NamedTuple):
    """A finished request by a service account, from the audit log."""

    user: str
    verb: str
    resource: str  # such as "nodes" or "nodes/status"
    name: str
    status: int

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class ControlPlane:
    """etcd, kube-apiserver, kube-scheduler and kube-controller-manager, as a context manager."""

    api: Api  # an administrator's
    folder: Path
    kubeconfig: Path  # an administrator's

    def __init__(
        self,
        progress: Progress = silent,
        *,
        version: str = KUBERNETES,
        flow_control: bool = False,
        feature_gates: Sequence[str] = (),
    ) -> None:
        """`flow_control` turns on API Priority and Fairness, which may queue any request."""
        self.processes: dict[str, Process] = {}
        self._progress, self._version, self._flow_control = progress, version, flow_control
        self._gate_flags = [f"--feature-gates={gate}=true" for gate in feature_gates]
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        for program in _PROGRAMS:
            self._path_of(program)
        with ExitStack() as exits:
            temporary = tempfile.TemporaryDirectory(prefix="stepwell-lab-")
            self.folder = Path(exits.enter_context(temporary))
            exits.callback(self._kill_all)
            self._start()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self.api.close()

    def restart_api_server(self) -> None:
        """Kill it and wait for a new one at the same address, with the same data."""
        self.processes["kube-apiserver"].kill()
        self._start_api_server()

    def environment(self) -> dict[str, str]:
        """A clean environment in which a program is this cluster's administrator."""
        return {**environment.clean(self.folder), "KUBECONFIG": str(self.kubeconfig)}

    def kubectl(
        self, *arguments: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        command = [tool("kubectl", self._progress), *arguments]
        return run(command, self.environment(), stdin=stdin, check=check)

    def helm(
        self, *arguments: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        command = [tool("helm", self._progress), *arguments]
        return run(command, self.environment(), stdin=stdin, check=check)

    def install_crds(self, *definitions: Object) -> None:
        """Apply CustomResourceDefinitions and wait until their kinds are served."""
        for definition in definitions:
            self.api.apply(definition)
        for spec in (definition["spec"] for definition in definitions):
            self.api.list(f"{spec['names']['kind']}.{spec['group']}")

    def requests(self) -> list[Request]:
        """What service accounts have asked since `forget_requests`, oldest first."""
        with self._audit_log.open("rb") as log:
            log.seek(self._audit_start)
            return [_request(json.loads(line)) for line in log if line.endswith(b"\n")]

    def forget_requests(self) -> None:
        self._audit_start = self._audit_log.read_bytes().rfind(b"\n") + 1

    def client(self, token: str) -> Api:
        return Api(self._port, self.certificates.authority, token)

    def write_kubeconfig(self, name: str, user: dict[str, str]) -> Path:
        server = f"https://{LOOPBACK}:{self._port}"
        cluster = {"server": server, "certificate-authority": str(self.certificates.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "current-context": "lab",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def _start(self) -> None:
        self._progress("Starting etcd and kube-apiserver")
        self._port, self._etcd_port, peer_port, scheduler_port = free_ports(4)
        self._audit_log, self._audit_start = self.folder / "audit.log", 0
        self._audit_log.touch()
        self.certificates = write_certificates(self.folder)
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self.folder / "audit.yaml").write_text(yaml.safe_dump(_AUDIT_POLICY))
        self.kubeconfig = self.write_kubeconfig("admin", {"token": token})
        self.api = self.client(token)
        self._start_etcd(peer_port)
        self._start_api_server()
        self._progress("Starting kube-scheduler and kube-controller-manager")
        self._start_controllers(scheduler_port)

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = (f"http://{LOOPBACK}:{port}" for port in (self._etcd_port, peer_port))
        etcd = self._spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        # The API server would otherwise back off for a second before it tried again.
        etcd.wait_until(lambda: "ready to serve client requests" in etcd.output(), "serving")

    def _start_api_server(self) -> None:
        server = self._spawn(
            "kube-apiserver",
            *self._serving(self._port),
            f"--etcd-servers=http://{LOOPBACK}:{self._etcd_port}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=stepwell-lab",
            f"--service-account-key-file={self.certificates.server_key}",
            f"--service-account-signing-key-file={self.certificates.server_key}",
            "--audit-policy-file=audit.yaml",
            f"--audit-log-path={self._audit_log}",
            "--audit-log-maxsize=100000",
            f"--enable-priority-and-fairness={str(self._flow_control).lower()}",
            "--allow-privileged=true",
            *self._gate_flags,
            *["--runtime-config=api/alpha=true"] * bool(self._gate_flags),  # their kinds
        )
        server.wait_until(lambda: self.api.answers("/readyz"), "ready", timeout=120)

    def _start_controllers(self, scheduler_port: int) -> None:
        shared = (
            *self._gate_flags,
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )
        scheduler = self._spawn("kube-scheduler", *shared, *self._serving(scheduler_port))
        manager = self._spawn(
            "kube-controller-manager",
            *shared,
            "--secure-port=0",
            f"--controllers={','.join(_CONTROLLERS)}",
            # Taints still follow each node's conditions at once. Only the periodic search for
            # silent nodes is off, so stand-in kubelets need renew no Lease.
            "--node-monitor-period=8760h",
        )
        probe = Api(scheduler_port, self.certificates.authority, "")
        path = "/healthz" if self._version.startswith("1.30.") else "/readyz"  # new in 1.31
        scheduler.wait_until(lambda: probe.answers(path), "ready")
        probe.close()
        account = self.api.path("ServiceAccount", "default", "default")
        manager.wait_until(lambda: self.api.answers(account), "ready")

    def _serving(self, port: int) -> list[str]:
        return [
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={self.certificates.server}",
            f"--tls-private-key-file={self.certificates.server_key}",
        ]

    def _path_of(self, program: str) -> Path:
        return tool(program, self._progress, version="" if program == "etcd" else self._version)

    def _spawn(self, program: str, *flags: str) -> Process:
        variables = {**environment.clean(self.folder), "GOGC": "200"}  # memory for speed
        command: list[str | Path] = [self._path_of(program), *flags]
        process = Process(command, variables, self.folder / f"{program}.log")
        self.processes[program] = process
        return process

    def _kill_all(self) -> None:
        for process in reversed(self.processes.values()):
            process.kill()


def _request(entry: Object) -> Request:
    target = entry.get("objectRef", {})
    return Request(
        user=entry["user"]["username"],
        verb=entry["verb"],
        resource="/".join(filter(None, [target.get("resource"), target.get("subresource")])),
        name=target.get("name", ""),
        status=entry["responseStatus"]["code"],
    )
