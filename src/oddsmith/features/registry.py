"""The steps that derive features from the typed columns, in order. A new one needs a line here."""

from oddsmith.data.steps import Derivation
from oddsmith.features.arithmetic import Arithmetic
from oddsmith.features.calendar import Calendar

DERIVATIONS: list[type[Derivation]] = [
    Calendar,
    Arithmetic,
]
