"""Reads another tool's YAML settings into models that know only the fields that we use."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stepwell.manifests import errors
from stepwell.offline.errors import BadInput

Count = Annotated[int, Field(ge=0)]
Percentage = Annotated[int, Field(ge=0, le=100)]


class Part(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("expected a mapping")
        return {key: each for key, each in value.items() if each is not None}


P = TypeVar("P", bound=Part)


def validated(model: type[P], body: object, name: str) -> P:
    """`name` is the file's."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        problem = error.errors()[0]
        value = problem["input"]
        found = "" if isinstance(value, dict | list) else f", not {value!r:.80}"
        message = problem["msg"].removeprefix("Value error, ")
        raise BadInput(f"{name}: {errors.path(problem['loc'])}: {message}{found}") from None
