"""A member's settings under one name each, so that each takes effect or is refused."""

from collections.abc import Mapping
from typing import Any

from oddsmith.errors import OddsmithError, suggestion
from oddsmith.learners.registry import LEARNERS, learner
from oddsmith.recipes.schema import Member, Recipe


def with_checked_settings(recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={"members": list(map(_checked, recipe.members))})


def _checked(member: Member) -> Member:
    if member.learner not in LEARNERS:
        raise _refusal(
            member, f"has no learner {member.learner!r}. {suggestion(member.learner, LEARNERS)}"
        )
    settings, changes = _renamed(member, member.settings), dict[str, Any]()
    for name in ("rounds", "patience"):
        if (count := settings.pop(name, None)) is None:
            continue
        if not (isinstance(count, int) and count > 0) or getattr(member, name) not in (None, count):
            raise _refusal(member, f"gives its {name} twice, or not as a whole number above 0.")
        changes[name] = count
    tried = {name: [value] for name, value in settings.items()}
    if member.search:
        space = _renamed(member, member.search.space)
        changes["search"] = member.search.model_copy(update={"space": space})
        tried |= {name: allowed.choices or [allowed.high] for name, allowed in space.items()}
        if "patience" in space:
            raise _refusal(member, "searches its patience. Give it one.")
    for name, allowed in learner(member.learner).only.items():
        if other := [value for value in tried.get(name, []) if value not in allowed]:
            remedy = f"Give {' or '.join(map(repr, allowed))}" if allowed else "Leave it out"
            raise _refusal(
                member, f"sets {name} = {other[0]!r}, which oddsmith cannot use. {remedy}."
            )
    return member.model_copy(update={"settings": settings, **changes})


def _renamed(member: Member, settings: Mapping[str, Any]) -> dict[str, Any]:
    library, found = learner(member.learner), dict[str, str]()
    names = {name: name for name in (*library.defaults, "rounds")}
    if not settings.keys() <= names.keys():
        names = library.names() | names
    for given in settings:
        if given not in names:
            advice = suggestion(given, names)
            raise _refusal(member, f"sets {given!r}, which {member.learner} lacks. {advice}")
        if found.setdefault(names[given], given) != given:
            raise _refusal(member, f"sets both {found[names[given]]} and {given}. Keep one.")
    return {name: settings[given] for name, given in found.items()}


def _refusal(member: Member, problem: str) -> OddsmithError:
    return OddsmithError(f"The recipe's member {member.name} {problem}")
