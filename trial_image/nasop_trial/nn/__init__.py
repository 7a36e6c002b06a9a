"""Choices to put inside your own module. See docs/modules.md."""

from typing import TYPE_CHECKING

from nasop_trial.lazy import lazy_exports

if TYPE_CHECKING:
    from nasop_trial.nn.choices import InputChoice, LayerChoice, Repeat, ValueChoice
else:  # so that an inspection can tell whether a factory has any use for them
    __getattr__ = lazy_exports(
        __name__, {"choices": ["InputChoice", "LayerChoice", "Repeat", "ValueChoice"]}
    )

__all__ = ["InputChoice", "LayerChoice", "Repeat", "ValueChoice"]
