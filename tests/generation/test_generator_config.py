"""The generator classes, the `generate` command and recipes all derive their options from the config structs."""

import subprocess
import sys
from typing import Annotated

import pytest

from sensegraph.commands import build_parser
from sensegraph.experiments import run_experiment
from sensegraph.generation import Corpus, Masked
from sensegraph.generation.config import CONFIG_CLASSES, Count, MaskedConfig, Option
from sensegraph.generation.generators import masked
from sensegraph.generation.registry import GENERATOR_CLASSES
from sensegraph.graph import Graph
from sensegraph.storage import ParameterError

SENTENCE = "The dog chased the cat until the dog was tired."


class ExtendedConfig(MaskedConfig, frozen=True, kw_only=True):
    max_words: Annotated[Count, Option("the maximum sentence length", "N")] = 40


def test_a_new_field_reaches_the_constructor_the_command_line_and_recipes(
    home, run_cli, write_file, tmp_path, monkeypatch, capsys
):
    received = []

    def create_config(**options):
        received.append(ExtendedConfig(**options))
        return received[-1]

    monkeypatch.setitem(CONFIG_CLASSES, "masked", ExtendedConfig)
    monkeypatch.setattr(masked, "MaskedConfig", create_config)
    monkeypatch.chdir(tmp_path)
    write_file("text.txt", SENTENCE)
    recipe = write_file("recipe.toml", '[stages.a]\ndo = "generate"\nkind = "masked"\ntext = "text.txt"\nmax_words = 3')
    command = ["generate", "masked", "--text", "text.txt", "--output", "out.jsonl"]

    Masked("text.txt", max_words=1)
    assert run_cli(*command, "--max-words", 2).code == 0
    run_experiment(recipe)
    assert run_cli(*command).code == 0
    assert [config.max_words for config in received] == [1, 2, 3, 40]

    with pytest.raises(ParameterError, match="invalid `max_words=0`"):
        run_experiment(recipe, changes={"a.max_words": 0})
    with pytest.raises(SystemExit):
        build_parser().parse_args(["generate", "masked", "--help"])
    assert "the maximum sentence length (default: 40)" in " ".join(capsys.readouterr().out.split())


def test_every_config_has_a_generator():
    assert CONFIG_CLASSES.keys() == GENERATOR_CLASSES.keys()


def test_importing_the_config_loads_no_heavy_package():
    script = "import sys, sensegraph.generation.config; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "ladybug", "sqlalchemy", "neo4j", "numpy"}.intersection(modules)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('kind = "quiz"', "`kind` must be one of ams, logic, qa, corpus, masked"),
        ('kind = "qa"\nliteral = true', "has no option 'literal'"),
        ('kind = "qa"\nvalidation = 0.1', "has no option 'validation'"),
        ('kind = "ams"', "requires `text`"),
        ('kind = "logic"\nsampling = "all"', "invalid `sampling='all'`"),
    ],
)
def test_a_recipe_rejects_invalid_generator_options(home, write_file, options, message):
    with pytest.raises(ParameterError, match=message):
        run_experiment(write_file("recipe.toml", f'[stages.a]\ndo = "generate"\n{options}'), dry_run=True)


def test_an_empty_split_error_names_the_parameter_or_its_flag(load_facts, run_cli, tmp_path):
    load_facts("facts", ("owl", "HasA", "wing"))
    train, validation = tmp_path / "train.jsonl", tmp_path / "validation.jsonl"
    result = run_cli("generate", "corpus", "--skip-blanks", "--output", train, "--validation", validation)
    assert "--validation-share 0.05 produced an empty split" in result.err
    with Graph.open() as graph, pytest.raises(ParameterError, match="`validation_output`"):
        Corpus(graph, validation=0.5).write(train)
    assert not train.exists()
