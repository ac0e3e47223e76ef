"""The options of each generator, declared once.

The generator classes, the `generate` command and the `generate` stages of recipes all read these structs. To add an
option, add a field that is annotated with an `Option`, and read it from the generator's `config`.

`--help` imports this module, so it must not import anything slower than msgspec.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin

import msgspec

from ..retrieval.rankers.registry import RankerName

if TYPE_CHECKING:
    from ..retrieval.rankers.base import Ranker
    from ..tasks import Question

Sampling = Literal["random", "nearest", "uniform"]
PositiveInteger = Annotated[int, msgspec.Meta(ge=1)]
Strings = str | list[str]

type Count = int
type FilePath = str | os.PathLike[str]
type FilePaths = FilePath | Iterable[FilePath]
type Names = str | Iterable[str]
type Questions = FilePath | Iterable[Question]
type RankerOrName = RankerName | Ranker

# What the command line and recipes accept for the types that are wider in Python.
_EXTERNAL_TYPES: dict[Any, Any] = {
    Count: PositiveInteger,
    FilePath: str,
    FilePaths: Strings,
    Names: Strings,
    Questions: str,
    RankerOrName: RankerName,
}


@dataclass(frozen=True, slots=True)
class Option:
    """How a config field appears on the command line and in recipes.

    Attributes:
        help: The help text.
        metavar: The placeholder for the value in the help text.
        key: The recipe key, if it differs from the field name.
        flag: The command-line flag, if it is not the recipe key with hyphens.
        command_line_default: The default on the command line, if it differs from the field's.
        is_input_file: Whether the value names files, which a recipe checks for existence and hashes.
        in_recipes: Whether a recipe may set the option.
    """

    help: str
    metavar: str | None = None
    key: str | None = None
    flag: str | None = None
    command_line_default: float | None = None
    is_input_file: bool = False
    in_recipes: bool = True


_ChoiceCount = Annotated[Count, Option("the number of choices in a question, from 2 to 26", "N")]
_COUNT_HELP = "stop after N items"


class GeneratorConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The options of every generator. Each field is a keyword argument of the generator classes."""

    summary: ClassVar[str]

    count: Annotated[Count | None, Option(f"{_COUNT_HELP} (default: no limit)", "N")] = None
    seed: Annotated[int, Option("the random seed", "S")] = 0
    exclude: Annotated[
        FilePaths, Option("drop items that overlap this task file or benchmark", "FILE", is_input_file=True)
    ] = ()
    blocklist: Annotated[
        FilePath | None, Option("additional words to block, one per line", "FILE", is_input_file=True)
    ] = None
    unfiltered: Annotated[bool, Option("disable the content filter")] = False
    validation: Annotated[
        float,
        Option(
            "the fraction of the facts in the validation split",
            "X",
            flag="--validation-share",
            command_line_default=0.05,
            in_recipes=False,
        ),
    ] = 0.0


class GraphGeneratorConfig(GeneratorConfig, frozen=True, kw_only=True):
    """The options of the generators that read the graph."""

    sources: Annotated[Names | None, Option("use only this source", "NAME", flag="--source")] = None
    relations: Annotated[Names | None, Option("use only this relation", "NAME", flag="--relation")] = None


# A struct can inherit fields from one base only, so the generators that read text share these annotations instead.
_Text = Annotated[FilePaths, Option("text files, archives or directories", "PATH", is_input_file=True)]
_Encoding = Annotated[str | None, Option("the encoding of text that is not UTF-8 or UTF-16, such as cp1252")]
_Workers = Annotated[Count | None, Option("the number of worker processes (default: one per core)", "N")]
_Cluster = Annotated[str | None, Option("the Dask scheduler that processes the text", "ADDRESS")]


class AmsConfig(GraphGeneratorConfig, frozen=True, kw_only=True):
    """The options of `Ams`."""

    summary: ClassVar[str] = "mask a concept in sentences that contain a fact"

    text: _Text
    choices: _ChoiceCount = 5
    literal: Annotated[bool, Option("apply only the quality filters of Ye et al. 2019")] = False
    per_fact: Annotated[Count, Option("the maximum number of questions per fact", "N")] = 10
    encoding: _Encoding = None
    workers: _Workers = None
    cluster: _Cluster = None


class LogicConfig(GraphGeneratorConfig, frozen=True, kw_only=True):
    """The options of `Logic`."""

    summary: ClassVar[str] = "combine two relations with and, or and not"

    count: Annotated[Count | None, Option(_COUNT_HELP, "N", command_line_default=100_000)] = None
    choices: _ChoiceCount = 3
    sampling: Annotated[Sampling, Option("how distractors are sampled")] = "uniform"


class FactQuestionsConfig(GraphGeneratorConfig, frozen=True, kw_only=True):
    """The options of `FactQuestions`."""

    summary: ClassVar[str] = "ask for the tail of a fact"

    choices: _ChoiceCount = 3
    switched: Annotated[bool, Option("also use answers to other questions about the event as distractors")] = False


class CorpusConfig(GraphGeneratorConfig, frozen=True, kw_only=True):
    """The options of `Corpus`."""

    summary: ClassVar[str] = "write facts as sentences, with the spans of head and tail"

    questions: Annotated[
        Questions | None,
        Option("use only the facts retrieved for this task file", "FILE", key="input", is_input_file=True),
    ] = None
    ranker: Annotated[RankerOrName, Option("the ranker that retrieves the facts")] = "paper"
    encoder: Annotated[
        FilePath | None, Option("the index's sentence-transformers model (default: all-MiniLM-L6-v2)", "NAME")
    ] = None
    k: Annotated[Count, Option("the number of facts retrieved per question")] = 30


class BlankFillerConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The options from which the command line and recipes build the `fill_blanks` argument of `Corpus`."""

    model: Annotated[
        str | None, Option("the model that fills ___ (default: google-bert/bert-base-uncased)", "NAME")
    ] = None
    skip_blanks: Annotated[bool, Option("drop the facts that contain ___, so that no model is required")] = False


class MaskedConfig(GeneratorConfig, frozen=True, kw_only=True):
    """The options of `Masked`."""

    summary: ClassVar[str] = "mask a noun that occurs twice in a sentence"

    text: _Text
    choices: _ChoiceCount = 2
    encoding: _Encoding = None
    workers: _Workers = None
    cluster: _Cluster = None


CONFIG_CLASSES: dict[str, type[GeneratorConfig]] = {
    "ams": AmsConfig,
    "logic": LogicConfig,
    "qa": FactQuestionsConfig,
    "corpus": CorpusConfig,
    "masked": MaskedConfig,
}


class OptionField(NamedTuple):
    """A config field as the command line and recipes see it. `value_type` is the type that they accept."""

    name: str
    value_type: Any
    default: Any
    is_required: bool
    option: Option

    @property
    def key(self) -> str:
        """The recipe key."""
        return self.option.key or self.name

    @property
    def flag(self) -> str:
        """The command-line flag."""
        return self.option.flag or ("-" if len(self.key) == 1 else "--") + self.key.replace("_", "-")


def list_option_fields(kind: str) -> list[OptionField]:
    """Return the options of the generator `kind`, a key of `CONFIG_CLASSES`."""
    config_classes = [CONFIG_CLASSES[kind], *([BlankFillerConfig] if kind == "corpus" else [])]
    return [_describe_field(field) for config in config_classes for field in msgspec.structs.fields(config)]


def pop_blank_filler_config(options: dict[str, Any]) -> BlankFillerConfig:
    """Remove the fields of `BlankFillerConfig` from `options`, and return them as that struct."""
    names = options.keys() & BlankFillerConfig.__struct_fields__
    return BlankFillerConfig(**{name: options.pop(name) for name in names})


def _describe_field(field: msgspec.structs.FieldInfo) -> OptionField:
    value_type, option = get_args(field.type)
    if get_origin(value_type) is Union:  # `None` means that the option is not set
        (value_type,) = set(get_args(value_type)) - {NoneType}
    return OptionField(field.name, _EXTERNAL_TYPES.get(value_type, value_type), field.default, field.required, option)
