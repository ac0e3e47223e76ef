"""The options of the `train` command agree with `Settings`."""

import re

import msgspec.inspect
import pytest

from sensegraph.commands import build_parser
from sensegraph.models import Settings
from sensegraph.models.config import PRETRAINING_EPOCHS


def get_actions(command):
    parser = build_parser().parse_args([command, "file", "--model", "model", "--output", "output"]).parser
    return {action.dest: action for action in parser._actions}


@pytest.mark.parametrize("field", msgspec.inspect.type_info(Settings).fields, ids=lambda field: field.name)
def test_setting_is_documented_and_its_option_has_same_choices_and_default(field):
    assert f"\n    {field.name}: " in Settings.__doc__
    action = get_actions("train")[field.name]
    if action.choices:
        literal, *_ = getattr(field.type, "types", [field.type])
        assert set(action.choices) == set(literal.values) - {"entity"}
    if field.default is not None and not isinstance(field.default, bool):
        assert type(field.default)(re.search(r"\(([^()]+)\)$", action.help)[1]) == field.default


def test_pretrain_help_shows_its_default_epochs():
    assert get_actions("pretrain")["epochs"].help.endswith(f"({PRETRAINING_EPOCHS})")
