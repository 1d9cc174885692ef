"""A client of an OpenAI-compatible `chat/completions` endpoint."""

import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from skytwin_core.utils.redaction import redacted
from skytwin_hil.policies.chat.reply import Reply, error_in, reply_in
from skytwin_hil.policies.secrets import KEY_VARIABLE, host_of
from skytwin_hil.vehicles.errors import ServerError, SilentServerError, UnreachableError

_FIRST_WAIT_S = 0.5
_MOST_DOUBLINGS = 4
_TOO_MANY_REQUESTS = 429
_WORTH_RETRYING = (408, 409, _TOO_MANY_REQUESTS, *range(500, 600))
_WRONG_KEY = (401, 403)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _TransientError(Exception):
    """A failure that may be gone at the next attempt."""

    def __init__(self, error: ServerError, wait_s: float = 0.0, is_busy: bool = False) -> None:
        self.error, self.wait_s, self.is_busy = error, wait_s, is_busy


class ChatClient:
    def __init__(self, base_url: str, key: str | None, retries: int) -> None:
        self.host = host_of(base_url, ("http", "https"))
        url = httpx.URL(base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self._url = url.copy_with(path=f"{path}/chat/completions")
        self._retries = retries
        self._was_reached = False
        self._closed = threading.Event()
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            trust_env=url.host not in _LOOPBACK,
        )

    def complete(self, request: dict[str, Any], timeout_s: float) -> Reply:
        """Return the model's reply, or raise ServerError. The time allowed covers every attempt.

        A busy server is asked until then. Other failures each use up one of the retries.
        """
        deadline_s, failures, attempt = time.monotonic() + timeout_s, 0, 0
        while True:
            attempt += 1
            try:
                return self._ask(request, max(deadline_s - time.monotonic(), 0.001))
            except httpx.TimeoutException:
                # Never asked again: the first request may yet be answered, and billed.
                raise SilentServerError(self.host, timeout_s) from None
            except _TransientError as transient:
                failures += not transient.is_busy
                wait_s = max(
                    _FIRST_WAIT_S * 2 ** min(attempt - 1, _MOST_DOUBLINGS), transient.wait_s
                )
                may_retry = self._retries > 0 and failures <= self._retries
                is_late = time.monotonic() + wait_s >= deadline_s
                if not may_retry or is_late or self._closed.wait(wait_s):
                    error = transient.error
                    raise type(error)(f"{error} Gave up after attempt {attempt}.") from None

    def close(self) -> None:
        self._closed.set()
        self._http.close()

    def _ask(self, request: dict[str, Any], timeout_s: float) -> Reply:
        try:
            response = self._http.post(self._url, json=request, timeout=timeout_s)
        except httpx.TimeoutException:
            raise
        except httpx.RequestError as error:
            problem = f"{self.host} cannot be reached ({error})."
            if isinstance(error, httpx.ConnectError) and not self._was_reached:
                remedy = "Is the server running, and is `base_url` right?"
                raise UnreachableError(f"{problem} {remedy}") from None
            raise _TransientError(UnreachableError(problem)) from None
        self._was_reached, body = True, None
        with suppress(ValueError):
            body = response.json()
        if (error_body := error_in(body)) or not response.is_success:
            raise self._failure(response, error_body)
        if (reply := reply_in(body)) is None:
            raise ServerError(
                f"The answer from {self.host} holds no reply of a model: "
                f"{self._quoted(response.text)}. Check `base_url`, which usually ends in /v1.",
                redacted(response.text)[:10_000],
            )
        return reply

    def _failure(self, response: httpx.Response, error: Any) -> Exception:
        """Return what to raise. A gateway that has sent 200 gives the true status in its error."""
        details = error if isinstance(error, dict) else {"message": error}
        code, status = details.get("code"), response.status_code
        answered = f"{self.host} answered HTTP {status}"
        if response.is_success:
            answered += " with an error"
            status = code if isinstance(code, int) else 500
        if status in _WRONG_KEY:
            # The body is left out, since providers quote part of a wrong key in it.
            return UnreachableError(f"{answered}. Check the key in `api_key` or {KEY_VARIABLE}.")
        problem = f"{answered} ({self._quoted(str(details.get('message') or response.text))})."
        if status not in _WORTH_RETRYING or code == "insufficient_quota":
            return UnreachableError(problem)
        wait_s = _retry_after_s(response.headers)
        is_busy = status == _TOO_MANY_REQUESTS or wait_s > 0
        return _TransientError(ServerError(problem), wait_s, is_busy)

    def _quoted(self, text: str) -> str:
        return " ".join(redacted(text).split())[:300] or "no reason given"


def _retry_after_s(headers: httpx.Headers) -> float:
    """Return the wait that a server names, in milliseconds, in seconds or as a date; else 0."""
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    after = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(after)
    with suppress(ValueError):
        return parsedate_to_datetime(after).timestamp() - time.time()
    return 0.0
