"""Connect to a Neo4j server."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import neo4j
from neo4j.exceptions import AuthError, DriverError, Neo4jError

from ....storage import ParameterError, QueryError, ServiceError

OUR_LABEL = "SensegraphConcept"
STATE_LABEL = "SensegraphState"
_RETRY_SECONDS = 3  # after the first failure of a read


@dataclass(frozen=True, slots=True)
class Server:
    """The `address`, login and `database` of a Neo4j server."""

    address: str
    user: str
    password: str | None = field(repr=False)
    database: str | None = None

    @classmethod
    def from_url(cls, url: str) -> Server:
        """Parse `neo4j://user:password@host:port/database`. Raises `ParameterError` if `url` is invalid.

        A missing login is taken from `NEO4J_USERNAME` and `NEO4J_PASSWORD`.
        """
        try:
            parts = urlsplit(url)
            is_valid = re.fullmatch(r"(bolt|neo4j)(\+s|\+ssc)?", parts.scheme) and parts.hostname and parts.port != 0
        except ValueError:
            parts, is_valid = None, False
        if not (parts and is_valid) or "@" in parts.path + parts.query + parts.fragment:
            raise ParameterError(  # without the text, which may hold a password
                "`graph` must be 'embedded', 'local' or a URL such as neo4j://user:password@host:7687 "
                "(percent-encode the password, or put it in NEO4J_PASSWORD)"
            )
        return cls(
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}",
            unquote(parts.username or "") or os.environ.get("NEO4J_USERNAME", "neo4j"),
            unquote(parts.password or "") or os.environ.get("NEO4J_PASSWORD"),
            unquote(parts.path.strip("/")) or None,
        )

    def create_driver(self) -> neo4j.Driver:
        """Return a new driver for this server."""
        return neo4j.GraphDatabase.driver(
            self.address,
            auth=(self.user, self.password) if self.password else None,
            telemetry_disabled=True,
            notifications_min_severity="OFF",
            max_transaction_retry_time=_RETRY_SECONDS,
            fetch_size=-1,
        )

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise the driver's errors as `QueryError` or `ServiceError`, with the address but not the password."""
        try:
            yield
        except AuthError:
            raise ServiceError(f"{self.address} refused the login; check the URL or NEO4J_PASSWORD") from None
        except Neo4jError as error:
            is_query_fault = (error.code or "").startswith("Neo.ClientError.Statement")
            raise (QueryError if is_query_fault else ServiceError)(
                f"Neo4j at {self.address}: {error.message}"
            ) from None
        except (DriverError, OSError) as error:
            raise ServiceError(f"no answer from Neo4j at {self.address}: {str(error).splitlines()[0]}") from None
