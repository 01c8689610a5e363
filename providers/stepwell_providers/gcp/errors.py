"""Compute Engine's refusals, in the terms of the contract."""

from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import GoogleAuthError, TransportError

from stepwell_providers.contract import CloudError, RetryLater, TellUser, Throttled
from stepwell_providers.values import ErrorReason

_THROTTLED = ("ratelimitexceeded", "operationrateexceeded")
# A clash over a name or a fingerprint is settled by reading again.
_PASSING = ("resourcenotready", "alreadyexists", "internalerror", "serviceunavailable")
_REASONS = {401: ErrorReason.FORBIDDEN, 403: ErrorReason.FORBIDDEN, 404: ErrorReason.NOT_FOUND}


class Refused(TellUser):
    def __init__(self, reason: ErrorReason, message: str, code: str) -> None:
        super().__init__(reason, message)
        self.code = code  # the cloud's own


class OperationFailed(Refused):
    """The request was accepted, but could not be carried out."""


def of_operation(code: str, status: int, message: str) -> CloudError:
    reason = _REASONS.get(status, ErrorReason.INVALID)
    return _passing(code, message) or OperationFailed(reason, message, code)


def of_request(error: Exception, action: str) -> CloudError:
    if isinstance(error, GoogleAPICallError):
        status = error.code or 500
        detail = error.errors[0] if error.errors else {}
        code = detail.get("reason", "")
        message = f"{action}: {detail.get('message', error.message)}"
        if status == 429:
            return Throttled(message)
        if status >= 500 or status in (408, 412):
            return RetryLater(message)
        return _passing(code, message) or Refused(
            _REASONS.get(status, ErrorReason.INVALID), message, code
        )
    # A failed token refresh wraps a TransportError when the network, not the account, is at fault.
    network = isinstance(error, TransportError) or isinstance(error.__cause__, TransportError)
    if isinstance(error, GoogleAuthError) and not (network or error.retryable):
        return TellUser(ErrorReason.FORBIDDEN, f"{action}: Google refused the credentials: {error}")
    return RetryLater(f"{action}: {error}")


def is_among(code: str, endings: tuple[str, ...]) -> bool:
    """HTTP errors say rateLimitExceeded where operations say RATE_LIMIT_EXCEEDED."""
    return code.replace("_", "").lower().endswith(endings)


def _passing(code: str, message: str) -> RetryLater | None:
    if is_among(code, _THROTTLED):
        return Throttled(message)
    return RetryLater(message) if is_among(code, _PASSING) else None
