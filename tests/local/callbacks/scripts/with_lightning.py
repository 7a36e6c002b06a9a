"""A tiny regression, with four batches to an epoch."""

import os

import lightning
import torch
from lightning.pytorch.callbacks import (
    EarlyStopping,
    LambdaCallback,
    ModelCheckpoint,
    WeightAveraging,
)
from staging import begin_batch, note, settings, to_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

lightning.seed_everything(0)
x = torch.randn(64, 4)
y = x.sum(1, keepdim=True)


class Model(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
        self.losses, self.rates = [], []

    def training_step(self, batch, _):
        self.rates.append(self.optimizers().param_groups[0]["lr"])
        note("rates", self.rates)
        begin_batch(self.global_step)
        loss = nn.functional.mse_loss(self.layers(batch[0]), batch[1])
        self.losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self):
        self.log("train_loss", torch.stack(self.losses).mean())  # fails after an empty epoch
        self.losses.clear()
        if not self.trainer.enable_validation:
            self.log("val_loss", self.eval().score())
            self.train()
        if settings.get("shrinks"):
            self.layers[0].weight.data *= 0.9

    def validation_step(self, batch, _):
        loss = nn.functional.mse_loss(self.layers(batch[0]), batch[1])
        self.log("val_loss", loss, prog_bar=True, sync_dist=True)

    def score(self):
        return nn.functional.mse_loss(self.layers(x[32:]), y[32:]).item()

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.lr)
        if settings.get("plateau"):  # halves the rate after every epoch but the first
            schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, 0, 1.0)
        else:
            schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        lr_scheduler = {"scheduler": schedule, "monitor": "val_loss"}
        return {"optimizer": optimizer, "lr_scheduler": lr_scheduler}


if to_score:
    file = to_score if to_score.is_file() else to_score / "model.ckpt"
    note("score", Model.load_from_checkpoint(file).eval().score())
    raise SystemExit

folder = os.environ.get("OUTPUT_DIR", "out")
options = {"max_epochs": 3, "accelerator": "cpu", "logger": False} | settings.get("trainer", {})
size = 8 // options.get("devices", 1)
training = DataLoader(TensorDataset(x[:32], y[:32]), size, shuffle=True)
validation = DataLoader(TensorDataset(x[32:], y[32:]), 16)
model = Model(settings.get("lr", 0.02))
if settings.get("unchanged"):

    def show(trainer, _):
        print(f"epoch={trainer.current_epoch + 1} val_loss={trainer.callback_metrics['val_loss']}")

    callbacks = [LambdaCallback(on_train_epoch_end=show), ModelCheckpoint(folder, save_last=True)]
    trainer = lightning.Trainer(callbacks=callbacks, enable_progress_bar=False, **options)
    trainer.fit(model, training, validation, ckpt_path="last")
else:
    from nasop_sdk.lightning import NasopCallback

    callbacks = [NasopCallback(), ModelCheckpoint(folder, monitor=settings.get("monitor"))]
    if "patience" in settings:
        callbacks.append(EarlyStopping("val_loss", 100, settings["patience"]))
    if settings.get("averages"):
        callbacks.append(WeightAveraging())
    trainer = lightning.Trainer(callbacks=callbacks, **options)
    trainer.fit(model, training, validation)
    trainer.validate(model, validation, ckpt_path=settings.get("validates"))
