"""What a recipe may say. `docs/recipes.md` explains each setting."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

Role = Literal["number", "level", "code", "count", "target"]
LearnerName = Literal["lightgbm", "catboost", "xgboost", "linear", "network", "extra-trees"]
Setting = bool | int | float | str | list[int]
Share = Annotated[float, Field(gt=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Validation(Section):
    folds: int = Field(5, ge=2)
    repeats: PositiveInt = 1
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    adapt: bool = False


class Sampling(Section):
    majority: Share = 1.0
    minority: Share = 1.0
    adapt: bool = True


class Encodings(Section):
    numbers: int = Field(12, ge=0)
    pairs: int = Field(24, ge=0)
    levels: int = Field(64, ge=0)
    z: float = 4.0
    pair_z: float = 3.0


class Stack(Section):
    method: Literal["logistic"] = "logistic"
    shrinkage: float = Field(20.0, ge=0)


class Member(Section):
    name: str
    learner: LearnerName
    inputs: list[Role] = Field(min_length=1)
    settings: dict[str, Setting] = {}
    rounds: PositiveInt | None = None
    share: PositiveFloat = 1.0
    spare: bool = False
    fitted_rounds: list[PositiveInt] | None = None


class Recipe(Section):
    name: str
    time_budget: PositiveFloat = 60
    rule: str = "f1"
    majority_rule: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    plan: bool = False
    validation: Validation = Validation()
    sampling: Sampling = Sampling()
    encodings: Encodings | None = None
    stack: Stack = Stack()
    members: list[Member] = Field(min_length=1)

    @model_validator(mode="after")
    def _members_are_sound(self) -> Self:
        names = [member.name for member in self.members]
        if len(set(names)) < len(names):
            raise ValueError("each member needs a name of its own")
        return self
