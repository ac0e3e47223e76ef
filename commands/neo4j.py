"""The `neo4j` command."""

import logging
from argparse import Namespace

from .arguments import Commands, parse_positive_integer

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    """Add this module's commands to `commands`."""
    parser = commands.add("neo4j", run_neo4j, "run a Neo4j Community server for this home, as --graph local")
    parser.add_argument("action", choices=["start", "stop", "status"])
    parser.add_argument(
        "--port", type=parse_positive_integer, help="the Bolt port (default: 7687, or any that is free)"
    )


def run_neo4j(arguments: Namespace) -> None:
    """Start or stop the local server as `arguments` say, and print its status."""
    from ..graph import migrate
    from ..graph.engines.neo4j.process import Neo4jProcess
    from ..storage import Home

    home = Home(arguments.home)
    process = Neo4jProcess(home)
    if arguments.action == "start":
        log.info("Starting Neo4j")
        with home.acquire_write_lock():
            process.start(arguments.port)
        migrate(home=home, graph="local")
    elif arguments.action == "stop" and process.get_server():
        with home.acquire_write_lock():
            process.stop()
    if server := process.get_server():
        print(f"Neo4j is running at {server.address}; use it with --graph local.")
        print(f"The user is {server.user}, and the password is in {process.password_file}")
        print(f"Neo4j Browser is at {process.browser}" if process.browser else "Neo4j Browser could not be fetched.")
    else:
        print("Neo4j is not running.")
