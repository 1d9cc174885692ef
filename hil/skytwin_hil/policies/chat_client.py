"""A client of an OpenAI-compatible `chat/completions` endpoint."""

import threading
import time
from contextlib import suppress
from typing import Any

import httpx

from skytwin_hil.errors import PolicyError, PolicyStallError, ServerError, UnreachableError
from skytwin_hil.policies.environment import KEY_VARIABLE, host_of, without

_FIRST_WAIT_S = 0.5
_WORTH_RETRYING = (408, 409, 429, 500, 502, 503, 504, 529)
_WRONG_KEY = (401, 403)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class ChatClient:
    def __init__(self, base_url: str, key: str | None, retries: int) -> None:
        self.host = host_of(base_url, ("http", "https"))
        url = httpx.URL(base_url)
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self._url = url.copy_with(path=f"{path}/chat/completions")
        self._key, self._retries = key, retries
        self._was_reached = False
        self._closed = threading.Event()
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            trust_env=url.host not in _LOOPBACK,
        )

    def complete(self, request: dict[str, Any], timeout_s: float) -> str:
        """The model's text. The time allowed covers every attempt."""
        deadline_s, attempts = time.monotonic() + timeout_s, 0
        while True:
            attempts += 1
            wait_s = _FIRST_WAIT_S * 2 ** (attempts - 1)
            try:
                left_s = max(deadline_s - time.monotonic(), 0.001)
                response = self._http.post(self._url, json=request, timeout=left_s)
            except httpx.TimeoutException:
                # Never asked again: the first request may yet be answered, and billed.
                late = f"The model at {self.host} did not answer within {timeout_s:g} s."
                raise PolicyStallError(late) from None
            except httpx.RequestError as error:
                problem = f"cannot be reached ({without(self._key, str(error))})"
                failure: type[ServerError] = UnreachableError
                if isinstance(error, httpx.ConnectError) and not self._was_reached:
                    remedy = "Is the server running, and is `base_url` right?"
                    raise UnreachableError(f"{self.host} {problem}. {remedy}") from None
            else:
                self._was_reached, failure = True, ServerError
                if response.status_code not in _WORTH_RETRYING:
                    return self._text(response)
                problem = self._refusal(response)
                with suppress(ValueError):
                    wait_s = max(wait_s, float(response.headers.get("retry-after", "")))
            gives_up = attempts > self._retries or time.monotonic() + wait_s >= deadline_s
            if gives_up or self._closed.wait(wait_s):
                raise failure(f"{self.host} {problem}. Gave up after attempt {attempts}.")

    def close(self) -> None:
        self._closed.set()
        self._http.close()

    def _text(self, response: httpx.Response) -> str:
        if not response.is_success:
            no_model_ran = response.status_code in (*_WRONG_KEY, 404)
            failure = UnreachableError if no_model_ran else PolicyError
            raise failure(f"{self.host} {self._refusal(response)}.")
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            content = response.json()["choices"][0]["message"]["content"]
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            if isinstance(content, str) and content.strip():
                return without(self._key, content)
        raise PolicyError(
            f"The answer from {self.host} holds no text. Check `base_url`, which usually ends in "
            "/v1, and any limit on tokens.",
            without(self._key, response.text)[:10_000],
        )

    def _refusal(self, response: httpx.Response) -> str:
        status = response.status_code
        if status in _WRONG_KEY:
            # The body is left out, since providers quote part of a wrong key in it.
            return f"answered HTTP {status}. Check the key in `api_key` or {KEY_VARIABLE}"
        body = " ".join(without(self._key, response.text).split())[:300]
        return f"answered HTTP {status} ({body or 'no reason given'})"
