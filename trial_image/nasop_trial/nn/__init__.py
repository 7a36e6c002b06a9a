"""Choices to put inside your own module. See docs/modules.md."""

from nasop_trial.nn.choices import InputChoice, LayerChoice, Repeat, ValueChoice

__all__ = ["InputChoice", "LayerChoice", "Repeat", "ValueChoice"]
