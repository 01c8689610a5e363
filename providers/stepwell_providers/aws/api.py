"""Every request to AWS goes through here: paced, bounded in time, counted, failing in our words."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import boto3
import botocore.session
import tenacity
from botocore import exceptions, xform_name
from botocore.config import Config
from botocore.loaders import create_loader
from botocore.parsers import ResponseParserError

from stepwell_providers.contract import CloudError, Hooks, RetryLater, TellUser, Throttled
from stepwell_providers.limiter import Limiter, Limiters, retry_after
from stepwell_providers.values import ErrorReason

T = TypeVar("T")
R = TypeVar("R")
Reply = dict[str, Any]

_READS = ("Describe", "Get", "Receive")
_READ_TIMEOUT = 8
_READ_TIMEOUTS = {"LaunchInstances": 45, "GetProducts": 3, "DescribeSpotPriceHistory": 3}
_ATTEMPTS = 3
_MODELS = create_loader()  # shared, as the service models take tens of MiB
# This call has no token, and a repeat could lower the desired size twice.
_SENT_ONCE = "TerminateInstanceInAutoScalingGroup"
_IS_FOR_A_CHANGE = ContextVar("is_for_a_change", default=False)

_THROTTLED = ("Throttl", "RequestLimitExceeded", "TooManyRequests")
_BUSY = ("ResourceContention", "InProgress", "ExpiredToken", "RequestExpired", "RequestTimeout")
_FORBIDDEN = (
    "AccessDenied",
    "Unauthorized",
    "AuthFailure",
    "InvalidClientTokenId",
    "UnrecognizedClient",
    "Signature",
    "OptInRequired",
)
_UNSUPPORTED = ("UnsupportedOperation", "InvalidAction", "UnknownOperation", "NotImplemented")
_MISSING = ("NotFound", "NonExistent", "DoesNotExist")


class Unimplemented(RetryLater):
    """A server error that is not in AWS's format: how emulators answer a call they lack."""


class _TimedOut(RetryLater):
    """Not tried again at once, as that would only multiply the wait."""


@contextmanager
def ahead_of_polling() -> Iterator[None]:
    """The reads that a change depends on take their turn as writes do."""
    token = _IS_FOR_A_CHANGE.set(True)
    try:
        yield
    finally:
        _IS_FOR_A_CHANGE.reset(token)


class Api:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._limiters = Limiters()
        self._session: Any = None
        self._clients: dict[tuple[str, str, int], Any] = {}
        self._lock = threading.Lock()

    def call(self, region: str, action: str, **params: Any) -> Reply:
        """Send an action such as `ec2:DescribeInstances`, with a few quick retries."""

        def worth_repeating(error: BaseException) -> bool:
            if action.endswith(_SENT_ONCE):
                return isinstance(error, Throttled)
            return type(error) in (RetryLater, Throttled)

        failed: list[CloudError] = []
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: e in failed and worth_repeating(e)),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_READ_TIMEOUT),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=0.5),
            reraise=True,
        )
        try:
            return retrying(self._send, region, action, params, failed)
        except CloudError as error:
            # A refusal of the last try says nothing of an earlier one that may have acted.
            doubt = next((each for each in failed if type(each) is RetryLater), None)
            is_ours = error in failed or isinstance(error, Throttled)  # and not the hook's
            if doubt and is_ours and not isinstance(error, _TimedOut):
                raise doubt from None
            raise

    def pages(self, region: str, action: str, key: str, **params: Any) -> Iterator[Reply]:
        while True:
            page = self.call(region, action, **params)
            yield from page.get(key, ())
            if not page.get("NextToken"):
                return
            params["NextToken"] = page["NextToken"]

    def slow_down(self, region: str) -> None:
        """For throttling that AWS reports inside a successful reply."""
        self._limiters.of(region).throttled()

    def _limiter(self, service: str, region: str) -> Limiter:
        """The price list serves all regions, under a limit of its own."""
        return self._limiters.of(service if service == "pricing" else region)

    def _send(self, region: str, action: str, params: Reply, failed: list[CloudError]) -> Reply:
        service, operation = action.split(":")
        client = self._client(service, region, _READ_TIMEOUTS.get(operation, _READ_TIMEOUT))
        limiter, is_write = self._limiter(service, region), not operation.startswith(_READS)
        limiter.acquire(write=is_write or _IS_FOR_A_CHANGE.get())
        if is_write:
            self._hooks.before_write()
        try:
            reply: Reply = getattr(client, xform_name(operation))(**params)
        except (*_SDK_ERRORS, Unimplemented) as cause:
            error = _translate(action, cause)
            failed.append(error)
            if isinstance(error, Throttled):
                limiter.throttled(_asked_to_wait(cause))
            self._hooks.after_call(operation, "throttled" if type(error) is Throttled else "error")
            self._hooks.on_error(error)
            raise error from cause
        self._hooks.after_call(operation, "ok")
        return reply

    def _client(self, service: str, region: str, timeout: int) -> Any:
        key = service, region, timeout
        if key not in self._clients:
            with self._lock:  # a session is not thread-safe; its clients are
                if key not in self._clients:
                    self._clients[key] = self._connect(*key)
        return self._clients[key]

    def _connect(self, service: str, region: str, timeout: int) -> Any:
        config = Config(
            connect_timeout=3,
            read_timeout=timeout,
            retries={"mode": "standard", "total_max_attempts": 1},
            max_pool_connections=32,
            user_agent_extra="stepwell",
        )
        try:
            self._session = self._session or _new_session()
            client = self._session.client(service, region_name=region, config=config)
        except (*_SDK_ERRORS, ValueError) as cause:
            raise _translate(f"connecting to {service}", cause) from cause
        client.meta.events.register("before-parse", _refuse_foreign_errors)
        return client


_SDK_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError, ResponseParserError)


def _new_session() -> Any:
    core = botocore.session.get_session()
    core.register_component("data_loader", _MODELS)
    return boto3.Session(botocore_session=core)


def _refuse_foreign_errors(response_dict: Reply, **_: object) -> None:
    if response_dict["status_code"] in (500, 501):
        coded = b"<Code>" in response_dict["body"] or b"__type" in response_dict["body"]
        if not coded and "x-amzn-errortype" not in response_dict["headers"]:
            raise Unimplemented


def _asked_to_wait(cause: Exception) -> float:
    headers = getattr(cause, "response", {}).get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return retry_after(headers.get("retry-after"))


def _translate(action: str, cause: Exception) -> CloudError:
    if isinstance(cause, Unimplemented):
        return Unimplemented(f"{action}: the endpoint does not implement it")
    if isinstance(cause, exceptions.ClientError):
        return _from_reply(action, cause.response)
    message = f"{action}: {cause}"
    if isinstance(cause, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return TellUser(
            ErrorReason.FORBIDDEN, f"{message}; give Stepwell's service account an IAM role"
        )
    if isinstance(cause, exceptions.ParamValidationError | exceptions.ProfileNotFound | ValueError):
        return TellUser(ErrorReason.INVALID, message)
    if isinstance(cause, exceptions.ReadTimeoutError | exceptions.ConnectTimeoutError):
        return _TimedOut(message)
    return RetryLater(message)


def _from_reply(action: str, reply: Reply) -> CloudError:
    code = reply.get("Error", {}).get("Code") or ""
    words = reply.get("Error", {}).get("Message") or ""
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    message = f"{action}: {code}: {words}"

    def among(parts: Sequence[str]) -> bool:
        return any(part in code for part in parts)

    if status == 429 or among(_THROTTLED):
        return Throttled(message)
    if among(_UNSUPPORTED):
        return TellUser(ErrorReason.UNSUPPORTED, message)
    if status >= 500 or among(_BUSY):
        return RetryLater(message)
    if status in (401, 403) or among(_FORBIDDEN):
        return TellUser(ErrorReason.FORBIDDEN, message)
    if among(_MISSING) or "not found" in words:
        return TellUser(ErrorReason.NOT_FOUND, message)
    return TellUser(ErrorReason.INVALID, message)


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def side_by_side(
    work: Callable[[T], R], items: Sequence[T], threads: int = 16
) -> list[R | CloudError]:
    """Each item's result or its own error, so that a slow one holds up no other."""

    def outcome(item: T) -> R | CloudError:
        try:
            return work(item)
        except CloudError as error:
            return error

    threads = min(threads, len(items))
    if threads < 2:
        return [outcome(item) for item in items]
    with ThreadPoolExecutor(threads, "aws") as pool:
        return list(pool.map(outcome, items))
