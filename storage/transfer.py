"""An HTTP transfer that is retried, and that resumes from the bytes already on disk."""

import logging
from http import HTTPStatus
from pathlib import Path

import requests
import tenacity
import urllib3
from tqdm import tqdm

log = logging.getLogger(__name__)

TRANSFER_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)

MAX_ATTEMPTS = 5
_TIMEOUT_SECONDS = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _TRANSIENT_STATUSES
    return isinstance(error, TRANSFER_ERRORS)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
    wait=tenacity.wait_exponential(multiplier=0.5),
    before_sleep=lambda state: log.info("The transfer failed; retrying in %g s", state.upcoming_sleep),
    reraise=True,
)
def transfer_file(url: str, path: Path) -> None:
    """Complete the file at `path` from `url`.

    Raises one of `TRANSFER_ERRORS` after `MAX_ATTEMPTS`, or at once for a status such as 404.
    """
    offset = path.stat().st_size if path.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if offset and response.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:  # no bytes are left
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # a server may ignore the range
            offset = 0
        size = offset + int(response.headers["Content-Length"]) if "Content-Length" in response.headers else None
        with (
            path.open("ab" if offset else "wb") as stream,
            tqdm(total=size, initial=offset, unit="B", unit_scale=True, disable=None) as progress,
        ):
            while chunk := response.raw.read1(1 << 20, decode_content=True):  # `read` drops data on a disconnect
                progress.update(stream.write(chunk))
