"""A saved model as a fitted `Classifier`."""

from os import PathLike
from pathlib import Path
from typing import Any

from oddsmith.estimator import AS_REQUESTED, Classifier, as_source
from oddsmith.model.file import load_model
from oddsmith.model.model import Model
from oddsmith.recipes import built_in, load_recipe, with_text


def load(path: str | PathLike[str], history: Any = None) -> Classifier:
    """A fitted `Classifier` from a file made by `save` or by `oddsmith fit`.

    A model with history features needs `history`: a frame or file of earlier events, or a list.
    """
    model = load_model(Path(path))
    classifier = _as_asked(model)
    logs = history if isinstance(history, list | tuple) else [] if history is None else [history]
    classifier._adopt(model, True, model.read_history([as_source(log, "history") for log in logs]))
    return classifier


def _as_asked(model: Model) -> Classifier:
    """With the keywords of the fit that made the model, so that fitting again repeats them."""
    asked = model.request
    recipe: Any = asked.recipe
    encoder = None
    if recipe.name in built_in():
        as_built = load_recipe(recipe.name)
        for choice in (None, "none"):
            if recipe == with_text(as_built, choice):
                recipe, encoder = as_built.name, choice
                break
    return Classifier(
        recipe,
        rule=model.cut.rule,
        positive=model.classes.positive,
        ignore=list(asked.ignore) or None,
        trust=list(asked.trust) or None,
        monotone={name: "+" if sign > 0 else "-" for name, sign in asked.monotone.items()} or None,
        types=dict(asked.types) or None,
        entities=list(asked.entities) or None,
        label_delay=asked.label_delay,
        time_unit=asked.spelling.time_unit,
        encoder=encoder,
        random_state=asked.random_seed,
        **{name: getattr(asked, name) for name in AS_REQUESTED},
    )
