"""Recipes: what to build and fit, as validated TOML."""

import tomllib
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TypeVar

import tomli_w
from pydantic import BaseModel, ValidationError

from oddsmith.errors import OddsmithError, suggestion
from oddsmith.recipes.schema import Encoder, Recipe

Schema = TypeVar("Schema", bound=BaseModel)


def built_in() -> list[str]:
    names = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def load_recipe(recipe: str | PathLike[str] | Recipe) -> Recipe:
    """A built-in recipe by its name, or a TOML file by its path."""
    if isinstance(recipe, Recipe):
        return recipe
    if recipe in built_in():
        return load_toml(Path(str(files(__name__) / f"{recipe}.toml")), Recipe)
    if not Path(recipe).is_file():
        raise OddsmithError(
            f"There is no recipe or file named {str(recipe)!r}. "
            f"{suggestion(str(recipe), built_in())}"
        )
    return load_toml(Path(recipe), Recipe)


def load_toml(path: Path, schema: type[Schema]) -> Schema:
    try:
        return validated(tomllib.loads(path.read_text("utf-8-sig")), schema, str(path))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise OddsmithError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def validated(settings: object, schema: type[Schema], what: str) -> Schema:
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc'])) or 'top'}: {e['msg']}" for e in error.errors())
        raise OddsmithError(f"{what} needs correcting. {'; '.join(faults)}.") from None


def as_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(recipe.model_dump(exclude_none=True))


def with_text(
    recipe: Recipe, encoder: str | None, word2vec: Path | None = None, fasttext: Path | None = None
) -> Recipe:
    """With the user's encoder ("none" for no encoder) and word vectors."""
    text, roles = recipe.text, {role for member in recipe.members for role in member.inputs}
    changes: dict[str, object] = {}
    if encoder and encoder.lower() == "none":
        changes["encoder"] = None
    elif encoder and text and "sentence" in roles:
        own = {"model": encoder, "required": True, "revision": None, "file": None}
        changes["encoder"] = (text.encoder or Encoder()).model_copy(update=own)
    elif encoder:
        raise OddsmithError(f"The recipe {recipe.name} has no encoder. Use --recipe auto.")
    for source, path in (("word2vec", word2vec), ("fasttext", fasttext)):
        if path and not (text and any(view.source == source for view in text.views)):
            raise OddsmithError(
                f"The recipe {recipe.name} has no {source} view. Use paper-screening."
            )
        changes |= {source: str(path)} if path else {}
    return recipe.model_copy(update={"text": text and text.model_copy(update=changes)})
