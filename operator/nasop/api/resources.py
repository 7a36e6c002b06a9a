"""What a pod is given."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import PlainValidator, ValidatorFunctionWrapHandler, WrapValidator

from nasop.api.checks import CheckedModel, Rule
from nasop.api.errors import show
from nasop.api.units import NUMBER, QUANTITY, Memory, Quantity, number_schema, unquote_number

_CITATION = r"\$\{params\.[^{}]+\}[A-Za-z]{0,2}"  # a unit may follow


def is_cited(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(_CITATION, value) is not None


def _unless_cited(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if is_cited(value):
        return value
    if isinstance(value, dict):
        raise ValueError('name it under spec.parameters, and cite it here as "${params.NAME}"')
    return validate(value)


def _share_or_count(value: Any) -> int | float:
    number = unquote_number(value)
    if not isinstance(number, bool) and isinstance(number, int | float) and 0 <= number <= 1000:
        if number % 1 == 0:
            return int(number)
        if 0.01 <= number < 1:
            return number
    raise ValueError(f"must be a whole count, or a share from 0.01 to below 1, not {show(value)}")


_CITABLE = WrapValidator(_unless_cited)
_CITABLE_QUANTITY = number_schema(f"({QUANTITY}|{_CITATION})", "quantity", exclusiveMinimum=0)
Gpus = Annotated[
    int | float | str,
    PlainValidator(_share_or_count),
    _CITABLE,
    number_schema(f"({NUMBER}|{_CITATION})", minimum=0),
]


class Resources(CheckedModel):
    cpu: Annotated[Quantity, _CITABLE, _CITABLE_QUANTITY] | None = None
    """Cores, as a request. Like `memory` and `gpu`, it may be `${params.NAME}`."""
    memory: Annotated[Memory, _CITABLE, _CITABLE_QUANTITY] | None = None
    """Memory, as a request and a limit. A unit may follow a parameter: `${params.size}Gi`."""
    gpu: Gpus = 0
    """GPUs, as a request and a limit. With a share such as 0.25, four trials get one GPU."""
    max_memory: Memory | None = None
    """A trial that runs out of memory is tried again with twice as much, up to this."""
    cpu_limit: Quantity | None = None
    """A limit on cores, as a ResourceQuota may demand. It is raised to `cpu` if that is more."""

    rules: ClassVar = (
        Rule(
            "maxMemory",
            "needs memory, which a trial starts with",
            lambda resources: resources.max_memory is None or resources.memory is not None,
            None,
        ),
    )

    @property
    def cited(self) -> dict[str, str]:
        """The fields whose values depend on a trial's parameters."""
        return {name: value for name, value in self if is_cited(value)}

    @property
    def gpus(self) -> float:
        """Where the count is a parameter, estimates go by one."""
        return 1 if isinstance(self.gpu, str) else self.gpu
