"""Metrics, calibration and cuts, from the scores of any model."""

from oddsmith.decisions.curve import Confusion, Curve, curve
from oddsmith.decisions.cuts import METHODS, Cut, choose_cut
from oddsmith.decisions.metrics import Estimate, Figures, figures
from oddsmith.decisions.rules import Rule, parse_rule

__all__ = [
    "METHODS",
    "Confusion",
    "Curve",
    "Cut",
    "Estimate",
    "Figures",
    "Rule",
    "choose_cut",
    "curve",
    "figures",
    "parse_rule",
]
