import argparse

import pytest

from sensegraph.commands.errors import format_error
from sensegraph.storage import ParameterError


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass `replace=True`", "pass --replace"),
        ("set `batch_size=8` or lower `batch_size`", "set --batch-size 8 or lower --batch-size"),
        ("select it with `sources='pets'`", "select it with --source pets"),
        ("`seed` has no option here", "`seed` has no option here"),
        ("run `sensegraph load`", "run `sensegraph load`"),
    ],
)
def test_parameters_are_shown_as_options(message, expected):
    parser = argparse.ArgumentParser()
    parser.add_argument("--replace", action="store_true")
    parser.add_argument("-b", "--batch-size")
    parser.add_argument("--source", action="append")
    assert format_error(ParameterError(message), parser) == expected
