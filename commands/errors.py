"""Show an error's parameters as the command-line options that set them."""

import argparse
import re

_PARAMETER = re.compile(r"`(\w+)(?:=([^`]+))?`")
# Parameters of the Python API whose options have another `dest`.
_OPTION_DESTS = {
    "sources": "source",
    "relations": "relation",
    "columns": "column",
    "column_roles": "column",
    "questions": "input",
}


def format_error(error: Exception, parser: argparse.ArgumentParser) -> str:
    """Return the message of `error`, with each `name` or `name=value` replaced by the option of `parser`, if any."""
    options = {action.dest: action for action in parser._actions if action.option_strings}

    def format_option(match: re.Match[str]) -> str:
        action = options.get(match[1]) or options.get(_OPTION_DESTS.get(match[1], ""))
        if not action:
            return match[0]
        has_value = match[2] and action.nargs != 0
        return action.option_strings[-1] + (f" {match[2].strip('\'"')}" if has_value else "")

    return _PARAMETER.sub(format_option, str(error))
