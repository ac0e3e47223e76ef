"""The `index` command."""

from argparse import Namespace

from .arguments import Commands, add_device, add_encoder, add_filters, add_json


def register(commands: Commands) -> None:
    """Add the `index` command and its options to `commands`."""
    parser = commands.add("index", run, "embed the facts, for the hybrid ranker and for knowledge attention")
    add_encoder(parser)
    add_device(parser)
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "fp16", "int8"],
        default="auto",
        help="auto: int8 on a CPU, fp16 on a GPU",
    )
    add_filters(parser)
    add_json(parser)


def run(arguments: Namespace) -> None:
    """Build or update the index as the parsed `arguments` specify, and print the report."""
    from ..retrieval import build_index
    from .output import print_json

    report = build_index(
        arguments.encoder,
        sources=arguments.source,
        relations=arguments.relation,
        device=arguments.device,
        precision=arguments.precision,
        home=arguments.home,
        graph=arguments.graph,
    )
    if arguments.json:
        print_json(report)
        return
    search_type = "compressed" if report.compressed else "exact"
    counts = f"{report.facts:,} facts, {report.embedded:,} embedded now"
    print(f"{report.encoder}: {counts}; {search_type} search; {report.bytes / 1e6:,.1f} MB")
