"""The SQL catalog: a queryable record of the sources and the runs of each home."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import SQLAlchemyError

from ..migrations import CATALOG_REVISIONS, CATALOG_VERSION_TABLE
from .errors import DependencyError, ParameterError, ServiceError
from .home import Home, Manifest, make_newer_release_error
from .runs import Run

metadata = sa.MetaData()
sources = sa.Table(
    "sensegraph_sources",
    metadata,
    sa.Column("home", sa.String(32), primary_key=True),
    sa.Column("name", sa.String(200), primary_key=True),
    sa.Column("kind", sa.String(20), nullable=False),
    sa.Column("checksum", sa.String(64), nullable=False),
    sa.Column("files", sa.JSON, nullable=False),
    sa.Column("rows_read", sa.BigInteger, nullable=False),
    sa.Column("facts", sa.BigInteger, nullable=False),
    sa.Column("dropped", sa.JSON, nullable=False),
    sa.Column("relations", sa.JSON, nullable=False),
)
runs = sa.Table(
    "sensegraph_runs",
    metadata,
    sa.Column("home", sa.String(32), primary_key=True),
    sa.Column("id", sa.String(32), primary_key=True),
    *(sa.Column(name, sa.String(32), nullable=False) for name in ("family", "finished")),
    *(sa.Column(name, sa.Text, nullable=name == "output") for name in ("name", "model", "output", "note")),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("settings", "data", "sources", "metrics", "predictions")),
)


class Catalog:
    """The catalog database: SQLite in `home`, or the database at the SQLAlchemy URL in `SENSEGRAPH_CATALOG`.

    Opening it applies any pending migrations.

    Raises:
        ParameterError: `SENSEGRAPH_CATALOG` is not a URL.
        DependencyError: The database driver is not installed.
        ServiceError: The database is unreachable.
        InputError: A newer release wrote the catalog.
    """

    def __init__(self, home: Home) -> None:
        default_url = sa.URL.create("sqlite", database=str(home.path / "catalog.sqlite"))
        try:
            self._engine = sa.create_engine(os.environ.get("SENSEGRAPH_CATALOG") or default_url, poolclass=sa.NullPool)
        except SQLAlchemyError, ValueError:
            raise ParameterError("SENSEGRAPH_CATALOG is not a SQLAlchemy URL") from None
        except ImportError as error:
            raise DependencyError(f"SENSEGRAPH_CATALOG needs the database driver {error.name}") from None
        self._migrate()

    @contextmanager
    def begin_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection whose changes are committed on exit. Raises `ServiceError` for any database error."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            raise ServiceError(f"catalog {self._engine.url.set(query={})}: {cause}") from None

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(CATALOG_REVISIONS).replace("%", "%%"))
        known_revisions = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.begin_transaction() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": CATALOG_VERSION_TABLE})
            current_revision = context.get_current_revision()
            if current_revision and current_revision not in known_revisions:
                raise make_newer_release_error(
                    f"catalog {self._engine.url.set(query={})}", current_revision, known_revisions[0]
                )
            config.attributes.update(connection=connection, version_table=CATALOG_VERSION_TABLE)
            command.upgrade(config, "head")

    def record_sources(self, manifest: Manifest) -> None:
        """Replace the source rows of `manifest`'s home with its sources. Raises `ServiceError` on failure."""
        with self.begin_transaction() as connection:
            connection.execute(sources.delete().where(sources.c.home == manifest.id))
            for source in manifest.sources:
                values = msgspec.structs.asdict(source) | {"home": manifest.id, "facts": source.facts}
                connection.execute(sources.insert().values({c.name: values[c.name] for c in sources.columns}))

    def record_runs(self, home_id: str, records: Iterable[Run]) -> None:
        """Insert or replace `records` for the home `home_id`. Raises `ServiceError` on failure."""
        with self.begin_transaction() as connection:
            for run in records:
                connection.execute(runs.delete().where(runs.c.home == home_id, runs.c.id == run.id))
                connection.execute(runs.insert().values(msgspec.to_builtins(run) | {"home": home_id}))

    def list_runs(self, home_id: str) -> list[Run]:
        """Return the runs of the home `home_id`, oldest first. Raises `ServiceError` on failure."""
        with self.begin_transaction() as connection:
            rows = connection.execute(runs.select().where(runs.c.home == home_id).order_by("finished", "name", "id"))
            return [msgspec.convert(row, Run, from_attributes=True) for row in rows]
