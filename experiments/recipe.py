"""Parse a recipe into stages, substituting its values."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..storage import InputError
from ..storage.files import InputFile, StrPath

BUILTIN_RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
SettingValues = dict[str, Any]


class Stage(msgspec.Struct, frozen=True):
    """One stage of a recipe.

    Attributes:
        name: The stage's name, which `@name` refers to.
        do: The action that its jobs run.
        options: The options that all of its jobs share.
        vary: Lists of option values. Every combination is run and reported.
        grid: Lists of option values. Every combination is run, and later stages use the best.
        keep: Whether the trained models remain on disk.
    """

    name: str
    do: Literal["generate", "pretrain", "train", "evaluate"]
    options: dict[str, Any]
    vary: dict[str, list[Any]] = {}
    grid: dict[str, list[Any]] = {}
    keep: bool = True

    @property
    def needs(self) -> list[str]:
        """The names of the stages that this stage refers to with `@name`."""
        return list(dict.fromkeys(iter_stage_references([self.options, self.vary, self.grid])))


class _RecipeFile(msgspec.Struct, forbid_unknown_fields=True):
    stages: dict[str, dict[str, Any]]
    values: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Recipe:
    """A parsed experiment definition.

    Attributes:
        name: The file name without its suffix.
        stages: The stages by name, in the order of the file.
    """

    name: str
    stages: dict[str, Stage]

    @classmethod
    def read(cls, path: StrPath, changes: Mapping[str, Any] | None = None) -> Recipe:
        """Read and validate a recipe.

        Args:
            path: A TOML file, or the name of a built-in recipe.
            changes: Overrides. A key is a name in the `[values]` table, or `stage.option`.

        Returns:
            The recipe, with `changes`, `$name` values and `like` inheritance applied.

        Raises:
            InputError: The recipe does not exist or is invalid, or a key of `changes` is unknown.
        """
        builtin_recipes = {file.stem: file for file in sorted(BUILTIN_RECIPE_DIRECTORY.glob("*.toml"))}
        file = Path(path) if Path(path).is_file() else builtin_recipes.get(str(path).removesuffix(".toml"))
        if not file:
            raise InputError(
                path, f"is neither a file nor a built-in recipe; the built-in recipes are {', '.join(builtin_recipes)}"
            )
        try:
            content = msgspec.convert(tomllib.loads(InputFile.from_path(file).read_text()), _RecipeFile)
            for key, value in (changes or {}).items():
                _apply_override(content, key, value)
            return cls(file.stem, _parse_stages(content))
        except ValueError as error:  # includes the errors of tomllib and msgspec
            raise InputError(path, str(error).replace("$.", "")) from None


def _apply_override(content: _RecipeFile, key: str, value: Any) -> None:
    stage, _, option = key.partition(".")
    if key in content.values:
        content.values[key] = value
    elif option and stage in content.stages:
        content.stages[stage][option] = value
    else:
        raise ValueError(
            f"the override {key!r} matches no value or stage; the values are {', '.join(content.values) or 'none'}"
        )


def _parse_stages(content: _RecipeFile) -> dict[str, Stage]:
    tables: dict[str, dict[str, Any]] = {}
    stages: dict[str, Stage] = {}
    for name, overrides in content.stages.items():
        try:
            if not name.replace("_", "").replace("-", "").isalnum():
                raise ValueError("a stage name may contain only letters, digits, - and _")
            if "like" in overrides and str(overrides["like"]) not in tables:
                raise ValueError(f"`like={overrides['like']!r}` names no earlier stage")
            overrides = _substitute_values(overrides, content.values)
            table = tables[name] = _merge_stage_tables(tables.get(overrides.pop("like", ""), {}), overrides)
            fields = {key: table[key] for key in ("do", "vary", "grid", "keep") if key in table}
            options = {key: value for key, value in table.items() if key not in fields}
            stage = msgspec.convert(fields | {"name": name, "options": options}, Stage)
            _validate_stage(stage, stages)
            stages[name] = stage
        except ValueError as error:
            raise ValueError(f"stage {name}: {error}") from None
    return stages


def _merge_stage_tables(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. A key replaces the inherited one even across `vary` and `grid`."""
    overridden_keys = {
        *overrides,
        *(key for table in ("vary", "grid") if isinstance(overrides.get(table), dict) for key in overrides[table]),
    }
    inherited = {key: value for key, value in base.items() if key not in overridden_keys}
    merged = inherited | overrides
    for table in base.keys() & {"vary", "grid"}:
        if isinstance(added := overrides.get(table, {}), dict):
            merged[table] = {key: values for key, values in base[table].items() if key not in overridden_keys} | added
    return merged


def _validate_stage(stage: Stage, earlier_stages: dict[str, Stage]) -> None:
    for dependency in stage.needs:
        if dependency not in earlier_stages or earlier_stages[dependency].do == "evaluate":
            raise ValueError(f"@{dependency} names no earlier stage that produces data or a model")
        if not earlier_stages[dependency].keep:
            raise ValueError(f"@{dependency} has `keep=false`, so its model is deleted before this stage runs")
    names = [*stage.options, *stage.vary, *stage.grid]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{duplicates[0]!r} is set more than once across the options, `vary` and `grid`")
    if empty_axes := [name for name, values in (stage.vary | stage.grid).items() if not values]:
        raise ValueError(f"{empty_axes[0]} has no values")
    if stage.grid and (stage.do != "train" or not {"dev", "holdout"} & set(names)):
        raise ValueError("`grid` requires `do='train'`, and `dev` or `holdout` to select the best settings")


def _substitute_values(value: Any, values: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _substitute_values(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute_values(item, values) for item in value]
    if isinstance(value, str) and value.startswith("$"):
        if value[1:] not in values:
            raise ValueError(f"{value} is not in [values]")
        return values[value[1:]]
    return value


def iter_stage_references(value: Any) -> Iterator[str]:
    """Yield the name of each `@name` reference in `value`, searching nested lists and dictionaries."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_stage_references(item)
    elif isinstance(value, str) and value.startswith("@"):
        yield value[1:]


def expand_grid(axes: dict[str, list[Any]]) -> list[SettingValues]:
    """Return every combination of the values in `axes`, which maps a setting to its values."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
