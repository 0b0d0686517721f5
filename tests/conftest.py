import pytest
from extension_step import Northing
from hypothesis import settings

from oddsmith.cli import main
from oddsmith.features.registry import DERIVATIONS
from oddsmith.learners.registry import LEARNERS

# One line each is all that a learner and a step need. The suites for every one then take them up.
LEARNERS["centroids"] = ("extension_learner", "extension_learner:Centroids")
DERIVATIONS.append(Northing)

# The first call of a kernel compiles it.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Returns its output, or with `fails` its message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def command(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert ended.value.code == (2 if fails else 0), err
        return err if fails else out

    return command
