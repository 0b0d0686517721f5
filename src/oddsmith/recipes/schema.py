"""What a recipe may say. `docs/recipes.md` explains each setting."""

from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from oddsmith.recipes.durations import seconds
from oddsmith.recipes.event_features import EventFeature, Ties

Block = Literal["words", "headings", "characters", "sentence"]
Role = Literal[
    "number",
    "level",
    "code",
    "count",
    "target",
    "significant",
    "arithmetic",
    "formula",
    "view",
    "checksum",
    Block,
]
Setting = bool | int | float | str | list[int]
Metric = Literal["auc", "log-loss", "accuracy", "f1"]
Ranking = Literal["xgboost", "lightgbm", "f-score"]
Share = Annotated[float, Field(gt=0, le=1)]


def _checked_duration(text: str) -> str:
    seconds(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]
Proposal = Literal[
    "gaps", "windows", "counts", "distinct", "amounts", "labels", "totals", "next", "gap-counts"
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Validation(Section):
    folds: int = Field(5, ge=2)
    repeats: PositiveInt = 1
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    adapt: bool = False


class Forward(Section):
    folds: PositiveInt = 3
    share: Annotated[float, Field(gt=0, lt=1)] = 0.45
    last: Duration | None = None
    recent: Duration | None = None
    hours: list[Annotated[int, Field(ge=0, le=23)]] | None = None


class Embedding(Section):
    method: Literal["lda", "nmf", "svd", "fm"]
    columns: list[PositiveInt | str]
    size: int = Field(3, ge=1, le=100)
    log_counts: bool = True

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        needed = 3 if self.method == "fm" else 2
        if len(set(self.columns)) != needed or len(self.columns) != needed:
            raise ValueError(f"{self.method} takes {needed} different columns")
        return self


class Events(Section):
    required: bool = False
    lookahead: bool = False
    raw_entities: bool = False
    ties: Ties = "apart"
    propose: list[Proposal] = []
    keep: PositiveInt = 16
    features: list[EventFeature] = []
    embeddings: list[Embedding] = []

    @property
    def keeps_entities(self) -> bool:
        """Whether entities that name people are levels of the model. Embeddings need that."""
        return self.raw_entities or bool(self.embeddings)

    @model_validator(mode="after")
    def _looks_ahead_only_if_it_may(self) -> Self:
        ahead: list[str] = [
            name for name in self.propose if name in ("totals", "next", "gap-counts")
        ]
        ahead += [feature.name for feature in self.features if feature.looks_ahead]
        ahead += ["embeddings"] if self.embeddings else []
        if ahead and not self.lookahead:
            raise ValueError(f"{', '.join(ahead)} read later rows, and need lookahead = true")
        return self


class FeatureSpec(Section):
    """What `oddsmith features` reads."""

    time: str
    ties: Ties = "apart"
    lookahead: bool = False
    features: list[EventFeature] = Field(min_length=1)


class Drawn(Section):
    """The shares of each class that were read from files past the memory, and the even `step`."""

    negatives: Share
    positives: Share
    step: PositiveInt


class Sampling(Section):
    majority: Share = 1.0
    minority: Share = 1.0
    columns: PositiveInt | None = None
    drawn: Drawn | None = None
    adapt: bool = True


class Encodings(Section):
    numbers: int = Field(12, ge=0)
    pairs: int = Field(24, ge=0)
    deeper: int = Field(0, ge=0)
    levels: int = Field(64, ge=0)
    z: float = 4.0
    pair_z: float = 2.5
    few_values: int = Field(32, ge=2, le=32)
    date_levels: bool = False
    select: Literal["screen", "validation"] = "screen"


class Significant(Section):
    z: PositiveFloat = 5.5
    fewest_rows: PositiveInt = 5
    most: PositiveInt = 300


class View(Section):
    source: Literal["tfidf", "counts", "word2vec", "fasttext"]
    reduce: Literal["pca", "umap"] = "pca"
    size: int = Field(ge=1, le=512)


class Encoder(Section):
    model: str = "Xenova/all-MiniLM-L6-v2"
    revision: str | None = None
    file: str | None = None
    tokens: int = Field(256, ge=8, le=8192)
    share: Share = 0.6
    required: bool = False


class Text(Section):
    required: bool = False
    clean: bool = False
    characters: bool = True
    views: list[View] = []
    views_from: int = Field(0, ge=0)
    word2vec: str | None = None
    fasttext: str | None = None
    encoder: Encoder | None = None


class Range(Section):
    low: int | float = 0
    high: int | float = 0
    log: bool = False
    choices: Annotated[list[bool | int | float | str], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.choices is None and not (self.low < self.high and (self.low > 0 or not self.log)):
            raise ValueError("give choices, or low below high (and above 0 with log)")
        return self


class Search(Section):
    sampler: Literal["gp", "tpe", "random", "grid"] = "gp"
    trials: PositiveInt = 100
    folds: int = Field(5, ge=2)
    metric: Metric = "auc"
    prune: bool = True
    share: Annotated[float, Field(gt=0, lt=1)] = 0.7
    space: dict[str, Range] = Field(min_length=1)


class Select(Section):
    method: Literal["forward", "top"]
    rank: Ranking = "xgboost"
    keep: PositiveInt = 100
    metric: Metric = "auc"
    patience: PositiveInt = 3


class Stack(Section):
    method: Literal["logistic", "mean", "rank"] = "logistic"
    shrinkage: float = Field(20.0, ge=0)
    parts: PositiveInt | None = None


class Member(Section):
    name: str
    learner: str
    inputs: list[Role] = Field(min_length=1)
    settings: dict[str, Setting] = {}
    rounds: PositiveInt | None = None
    patience: PositiveInt | None = None
    majority_ratio: Annotated[float, Field(ge=1)] | None = None
    bags: int = Field(1, ge=1, le=100)
    share: PositiveFloat = 1.0
    spare: bool | Literal["when-large"] = False
    wide: bool = False
    over_time: bool | Literal["only"] = True
    search: Search | None = None
    select: Select | None = None
    nests: int = Field(2, ge=2)
    fitted_rounds: list[PositiveInt] | None = None
    fitted_settings: list[dict[str, Setting]] | None = None
    fitted_inputs: list[list[str]] | None = None

    @model_validator(mode="after")
    def _reads_what_its_learner_can(self) -> Self:
        reads_blocks = self.learner == "text-linear"
        for role in self.inputs:
            if role == "checksum" or (role in get_args(Block)) != reads_blocks:
                raise ValueError(f"the learner {self.learner} cannot read {role}")
        if reads_blocks and self.select:
            raise ValueError("text-linear cannot select its inputs")
        return self


class Recipe(Section):
    name: str
    time_budget: PositiveFloat = 60
    rule: str = "f1"
    majority_rule: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    plan: bool = False
    validation: Validation = Validation()
    forward: Forward = Forward()
    events: Events = Events()
    sampling: Sampling = Sampling()
    encodings: Encodings | None = None
    arithmetic: int = Field(0, ge=0, le=1000)
    formulas: int = Field(0, ge=0, le=1000)
    significant: Significant | None = None
    text: Text | None = None
    stack: Stack = Stack()
    members: list[Member] = Field(min_length=1)

    @model_validator(mode="after")
    def _members_are_sound(self) -> Self:
        names = [member.name for member in self.members]
        if len(set(names)) < len(names):
            raise ValueError("each member needs a name of its own")
        return self

    def with_sampling(self, **changes: object) -> Self:
        return self.model_copy(update={"sampling": self.sampling.model_copy(update=changes)})


class Plan(Recipe):
    """A recipe as it ran, with every size and choice settled, so that it ignores the clock."""

    plan: Literal[True] = True
