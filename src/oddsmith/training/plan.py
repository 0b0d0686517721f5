"""Fitting the sample and the validation to the budget. The result is recorded in the plan."""

from oddsmith.data.table import UNMODELLED
from oddsmith.errors import DataError
from oddsmith.execution.memory import memory_limit
from oddsmith.execution.run import Run
from oddsmith.learners.settings import with_checked_settings
from oddsmith.recipes.schema import Recipe, Sampling, Validation
from oddsmith.training.inputs import MOST_COLUMNS, TrainingData

# Load is cells for each second of one thread. Measured on a 2.4 GHz core; the scheduler absorbs
# the difference on other machines.
_COMFORTABLE_LOAD = 50_000
_HOLDOUT_LOAD = 150_000
_MOST_LOAD = 450_000
_MOST_CELLS = 250_000_000
_BYTES_FOR_A_CELL = 36
_CHARACTERS_IN_A_CELL = 15
_FEWEST_SAMPLED = 20_000
_MAJORITY_FOR_EACH_MINORITY = 4
_KEYS_WHEN_LARGE = 3
_SEARCHING_PART = 0.1
_FEWEST_FOLDS = 5
_HOLDOUT_ROWS = 100_000
_WIDE, _FEWEST_COLUMNS = 250, 150
_ROWS_OF_OVERHEAD = 5000  # A tree's histograms of one column cost as much as this many rows.
_COST_OF_A_SURPLUS_COLUMN = 0.1


def sized(data: TrainingData, run: Run, every_row: bool = False) -> Recipe:
    """The recipe with its rule, sampling and validation settled for this data and budget.

    With `every_row`, the rows that are not sampled will be scored too.
    """
    request, (negatives, positives) = data.request, map(int, data.train.counts)
    recipe = with_checked_settings(request.recipe)
    if drawn := data.given.population and data.given.population.drawn:
        recipe = recipe.with_sampling(drawn=drawn)
    rule = request.rule or (positives > negatives and recipe.majority_rule) or recipe.rule
    modelled = [kind for kind in data.kinds.values() if kind not in UNMODELLED]
    width = max(8, len(modelled))
    width += recipe.events.keep if request.entities else 0
    for name in (name for name, kind in data.kinds.items() if kind == "text"):
        lengths = data.typed.get_column(name).str.len_bytes().fill_null(0).to_numpy()
        width += int(lengths.mean() / _CHARACTERS_IN_A_CELL)
    majority, minority = max(negatives, positives), min(negatives, positives)
    seconds = request.budget * run.slots
    sampling, validation = recipe.sampling, recipe.validation
    held = width
    if sampling.adapt:
        columns = _columns(sampling.columns, majority + minority, len(modelled), seconds)
        width -= round((1 - _COST_OF_A_SURPLUS_COLUMN) * max(0, len(modelled) - (columns or width)))
        sampling = sampling.model_copy(update={"columns": columns})
        sampling = _sampling(sampling, majority, minority, width, held, seconds / (1 + every_row))
    if validation.adapt:
        rare = minority * sampling.minority
        rows = majority * sampling.majority + rare
        validation = _validation(validation, rows, rare, width, seconds, every_row)
    encodings = recipe.encodings
    rows = majority * sampling.majority + minority * sampling.minority
    if rows * held * _BYTES_FOR_A_CELL > 1.5 * memory_limit():
        raise DataError(
            f"this recipe learns from {rows:,.0f} rows, which needs about "
            f"{rows * held * _BYTES_FOR_A_CELL / 1e9:.1f} GB, more than there is. Use fewer rows "
            "or columns, or a recipe that samples (adapt = true under [sampling])."
        )
    if encodings and recipe.sampling.adapt and rows * width > _HOLDOUT_LOAD * seconds:
        # Each key adds up to three columns, which a table this large has no time for.
        fewer = {
            name: min(getattr(encodings, name), _KEYS_WHEN_LARGE) for name in ("numbers", "pairs")
        }
        encodings = encodings.model_copy(update=fewer)
    formulas = recipe.formulas
    if recipe.sampling.adapt:
        most = _searched(validation, rows, width, seconds)
        deeper = {"deeper": min(encodings.deeper, most)} if encodings else {}
        formulas, encodings = min(formulas, most), encodings and encodings.model_copy(update=deeper)
    # A table that has time for more than the fewest folds has time for these members too.
    is_large = validation.folds <= _FEWEST_FOLDS
    members = [
        member.model_copy(update={"spare": is_large}) if member.spare == "when-large" else member
        for member in recipe.members
    ]
    settled = {
        "members": members,
        "formulas": formulas,
        "encodings": encodings,
        "arithmetic": _arithmetic(recipe, rows, minority, seconds),
        "sampling": sampling,
        "validation": validation,
        "rule": rule,
        "seed": request.seed,
        "majority_rule": None,
    }
    return recipe.model_copy(update=settled)


def _arithmetic(recipe: Recipe, rows: float, rare: int, seconds: float) -> int:
    """Fewer where there is no time for them, or too few labels to tell which ones matter."""
    if not recipe.sampling.adapt:
        return recipe.arithmetic
    affordable = min(_COMFORTABLE_LOAD * seconds, _MOST_CELLS / 10) / rows
    return int(min(recipe.arithmetic, max(30, rare / 8), affordable * (affordable >= 20)))


def _searched(validation: Validation, rows: float, width: int, seconds: float) -> int:
    """The most formulas, and the most deeper keys, that there is time to find and to learn from."""
    folds = 1 if validation.holdout else validation.folds * validation.repeats
    if folds * (0.03 + 6e-7 * min(rows, 12_000) * min(width, 70)) > _SEARCHING_PART * seconds:
        return 0
    return _KEYS_WHEN_LARGE if rows * width > _COMFORTABLE_LOAD * seconds else MOST_COLUMNS


def _columns(asked: int | None, rows: int, given: int, seconds: float) -> int | None:
    """The most that each fold keeps. A table that is not wide keeps all."""
    rows = min(rows, _FEWEST_SAMPLED) + _ROWS_OF_OVERHEAD
    affordable = max(_FEWEST_COLUMNS, _COMFORTABLE_LOAD * seconds / rows)
    return int(min(asked or MOST_COLUMNS, affordable)) if given > _WIDE else asked


def _sampling(
    asked: Sampling, majority: int, minority: int, width: int, held: int, seconds: float
) -> Sampling:
    """`width` counts the columns by their time, and `held` by their memory."""
    room = min(_MOST_CELLS, memory_limit() / _BYTES_FOR_A_CELL) / held
    most = max(min(_MOST_LOAD * seconds / width, room), min(_FEWEST_SAMPLED, 4e6 / held))
    comfortable = min(most, max(_COMFORTABLE_LOAD * seconds / width, 2 * _FEWEST_SAMPLED))
    rare = min(minority * asked.minority, most / 2)
    common = max(comfortable - rare, _MAJORITY_FOR_EACH_MINORITY * rare)
    common = min(common, most - rare, majority * asked.majority)
    shares = {"majority": common / majority, "minority": rare / minority}
    return asked.model_copy(update={**shares, "adapt": False})


def _validation(
    asked: Validation, rows: float, rare: float, width: int, seconds: float, every_row: bool
) -> Validation:
    """More folds leave each model more rows, which gains more than repeating the folds does."""
    load = rows * width / seconds
    # Seconds of the first nine members on one fold, fitted to those in the benchmarks' store.
    one = 0.25 + rows * width / 150_000 + rows / 2500 + rare / 1500 + width / 100
    fits = seconds / one if rows >= 200 else 0
    # Past ten folds, every member comes first.
    wanted = max(min(fits, 10), fits / 4, _FEWEST_FOLDS - (load > _COMFORTABLE_LOAD))
    folds = int(min(asked.folds, wanted))
    holdout = asked.holdout
    if load > _HOLDOUT_LOAD and rare > 1500 and not every_row:
        holdout = min(0.2, max(_HOLDOUT_ROWS / rows, 5000 / rare))
    repeats = int(min(asked.repeats, max(1, fits / folds)))
    return Validation(folds=folds, repeats=repeats, holdout=holdout)
