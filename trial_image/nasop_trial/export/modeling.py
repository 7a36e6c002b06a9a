"""Lets the transformers library load an exported encoder. An export holds a copy of this file."""

from typing import Any

from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from nasop_trial.model import Encoder


class SlimEncoderConfig(PretrainedConfig):  # type: ignore[misc]
    model_type = "slim-encoder"


class SlimEncoderForSequenceClassification(PreTrainedModel):  # type: ignore[misc]
    config_class = SlimEncoderConfig

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.dimensions, config.sizes, config.num_labels)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **unused: Any,
    ) -> Any:
        mask = input_ids.new_ones(input_ids.shape) if attention_mask is None else attention_mask
        logits = self.encoder(input_ids, mask)
        loss = None if labels is None else nn.functional.cross_entropy(logits, labels)
        return SequenceClassifierOutput(loss=loss, logits=logits)
