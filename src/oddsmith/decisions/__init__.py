"""Metrics, calibration and cuts, from the scores of any model."""

from oddsmith.decisions.calibration import calibrate
from oddsmith.decisions.curve import Curve, curve
from oddsmith.decisions.cuts import METHODS, Cut, choose_cut, sweep
from oddsmith.decisions.metrics import Estimate, Figures, figures, work_saved
from oddsmith.decisions.points import Points
from oddsmith.decisions.ranks import friedman, nemenyi
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.decisions.simulation import Hedge, Simulation, Spread

__all__ = [
    "METHODS",
    "Curve",
    "Cut",
    "Estimate",
    "Figures",
    "Hedge",
    "Points",
    "Rule",
    "Simulation",
    "Spread",
    "calibrate",
    "choose_cut",
    "curve",
    "figures",
    "friedman",
    "nemenyi",
    "parse_rule",
    "sweep",
    "work_saved",
]
