"""A tiny BERT, with four batches to an epoch."""

import os

import torch
import transformers
from staging import begin_batch, note, settings, to_score

transformers.set_seed(0)
tokens = torch.randint(0, 16, (64, 4))
rows = [{"input_ids": row, "labels": int(row[0] < 8)} for row in tokens]
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
config = transformers.BertConfig(vocab_size=16, num_hidden_layers=1, **sizes)
kind = transformers.BertForSequenceClassification
if to_score:
    with torch.no_grad():
        labels = (tokens[32:, 0] < 8).long()
        note("score", kind.from_pretrained(to_score)(tokens[32:], labels=labels).loss.item())
    raise SystemExit


class Watch(transformers.TrainerCallback):
    def __init__(self):
        self.rates = []

    def on_step_begin(self, args, state, control, optimizer, **_):
        self.rates.append(optimizer.param_groups[0]["lr"])
        note("rates", self.rates)
        note("weight_decay", optimizer.param_groups[0]["weight_decay"])
        begin_batch(state.global_step)


folder = os.environ.get("OUTPUT_DIR", "out")
defaults = {
    "num_train_epochs": 3,
    "per_device_train_batch_size": 8 // int(os.environ.get("WORLD_SIZE", 1)),
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "learning_rate": settings.get("lr", 0.02),
    "average_tokens_across_devices": False,  # it multiplies BERT's loss by the number of ranks
    "use_cpu": True,
    "report_to": [],
}
arguments = transformers.TrainingArguments(folder, **defaults | settings.get("arguments", {}))
callbacks = [Watch()]
if "patience" in settings:
    callbacks.append(transformers.EarlyStoppingCallback(settings["patience"], 1.0))
validation = {"a": rows[32:], "b": rows[:8]} if settings.get("two_sets") else rows[32:]
trainer = transformers.Trainer(
    kind(config), arguments, train_dataset=rows[:32], eval_dataset=validation, callbacks=callbacks
)
if settings.get("unchanged"):
    last = transformers.trainer_utils.get_last_checkpoint(folder)
    trainer.train(resume_from_checkpoint=last)
else:
    from nasop_sdk.huggingface import attach

    attach(trainer)
    # After an evaluation, accelerate no longer wraps the model, and the ranks would drift apart.
    if arguments.world_size == 1:
        trainer.evaluate()
    trainer.train()
    note("final", trainer.evaluate())
