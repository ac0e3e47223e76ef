"""The `generate` command. Its options are derived from the structs in `generation.config`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from typing import Any, Literal, get_args, get_origin

from ..generation.config import (
    CONFIG_CLASSES,
    OptionField,
    PositiveInteger,
    Strings,
    list_option_fields,
    pop_blank_filler_config,
)
from .arguments import Commands, add_json, parse_encoding, parse_positive_integer


def register(commands: Commands) -> None:
    """Add `generate` to `commands`, with one subcommand per generator."""
    kinds = Commands(commands.add("generate", None, "generate training data from the graph"), "KIND", required=True)
    for kind, config_class in CONFIG_CLASSES.items():
        parser = kinds.add(kind, run_generate, config_class.summary)
        parser.set_defaults(kind=kind)
        parser.add_argument("--output", required=True, metavar="FILE", help=".jsonl, .json, .csv, .tsv, .parquet or -")
        parser.add_argument(
            "--validation",
            dest="validation_output",
            metavar="FILE",
            help="also write a validation split, which shares no fact with the training split",
        )
        for field in list_option_fields(kind):
            _add_option(parser, field)
        add_json(parser)


def _add_option(parser: ArgumentParser, field: OptionField) -> None:
    option = field.option
    default: Any = None if field.is_required else option.command_line_default or field.default
    settings: dict[str, Any] = {"dest": field.name, "help": option.help.replace("%", "%%")}
    if field.value_type is bool:
        parser.add_argument(field.flag, action="store_true", default=default, **settings)
        return
    if field.value_type == Strings and field.is_required:
        settings |= {"action": "extend", "nargs": "+"}
    elif field.value_type == Strings:
        settings |= {"action": "append", "help": f"{settings['help']}; repeatable"}
        default = None if default is None else list(default)
    else:
        if get_origin(field.value_type) is Literal:
            settings["choices"] = get_args(field.value_type)
        elif field.value_type == PositiveInteger:
            settings["type"] = parse_positive_integer
        else:
            settings["type"] = parse_encoding if field.name == "encoding" else field.value_type
        if default is not None:
            settings["help"] += " (default: %(default)s)"
    parser.add_argument(field.flag, default=default, required=field.is_required, metavar=option.metavar, **settings)


def run_generate(arguments: Namespace) -> None:
    """Write the items of the generator that `arguments` specifies, and print the counts."""
    from ..generation.registry import open_generator
    from ..storage.files import STANDARD_STREAM
    from .output import print_json

    output, validation_output = arguments.output, arguments.validation_output
    options = _get_generator_options(arguments)
    with open_generator(arguments.kind, arguments.home, arguments.graph, **options) as generator:
        sizes = generator.write(output, validation_output)
    # Grouped by item type, and by descending count within each type.
    reasons = sorted(generator.dropped, key=lambda reason: (reason.partition(":")[0], -generator.dropped[reason]))
    dropped = {reason: generator.dropped[reason] for reason in reasons}
    with redirect_stdout(sys.stderr if STANDARD_STREAM in (output, validation_output) else sys.stdout):
        if arguments.json:
            print_json({"written": sizes.train, "validation": sizes.validation, "dropped": dropped})
            return
        validation_summary = f", {sizes.validation:,} in {validation_output}" if sizes.validation else ""
        print(f"{sizes.train:,} items in {output}{validation_summary}")
        for reason, count in dropped.items():
            print(f"  dropped {count:,} {reason}")


def _get_generator_options(arguments: Namespace) -> dict[str, Any]:
    options = {field.name: getattr(arguments, field.name) for field in list_option_fields(arguments.kind)}
    if not arguments.validation_output:
        options["validation"] = 0
    if arguments.kind == "corpus":
        from ..models import MaskedBlankFiller

        filler = pop_blank_filler_config(options)
        options["fill_blanks"] = None if filler.skip_blanks else MaskedBlankFiller(filler.model)
    return options
