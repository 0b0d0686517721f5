"""Which of the folds' predictors a model scores with."""

import numpy as np

from oddsmith.training.cross_validation import TrainedMember
from oddsmith.training.stack import kept_parts

FOLDS = [([], fold, 0.0) for fold in range(10)]
MEMBERS = [TrainedMember(None, FOLDS, list(range(10)), None, 0.0)] * 5


def kept(weights, most):
    return [[fold for _, fold, _ in own] for own in kept_parts(MEMBERS, np.array(weights), most)]


def test_members_share_the_parts_by_weight_and_take_the_folds_in_turn():
    found = kept([0.04, 0, 0.1, 0.16, 0.7], 30)
    assert found[:4] == [[0, 1], [], [2, 3, 4], [5, 6, 7, 8, 9]]
    assert sorted(found[4]) == list(range(10))


def test_with_no_limit_each_member_with_a_weight_keeps_every_fold():
    assert list(map(len, kept([0.04, 0, 0.1, 0.16, 0.7], None))) == [10, 0, 10, 10, 10]
