"""The base of the records that other systems print."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Foreign(BaseModel):
    """Declares only the fields that bear on placement, and takes null for absent."""

    model_config = ConfigDict(extra="ignore", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}
