"""Knows nothing of nasop. Each new column makes Lightning write its whole metrics.csv again."""

import sys
import time

import lightning
import torch
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def loss(self, batch):
        time.sleep(0.1)  # so that the file is read between its rewrites
        return nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def training_step(self, batch, _):
        self.log("train_loss", loss := self.loss(batch), on_step=True, on_epoch=True)
        return loss

    def validation_step(self, batch, _):
        self.log("val_loss", self.loss(batch), prog_bar=True)

    def test_step(self, batch):
        self.log("test_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


lightning.seed_everything(0)
x = torch.randn(32, 4)
data = DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), 8)
trainer = lightning.Trainer(
    max_epochs=3,
    accelerator="cpu",
    logger=CSVLogger(sys.argv[1], version=0),
    log_every_n_steps=2,
    callbacks=[LearningRateMonitor()],
)
trainer.fit(model := Model(), data, data)
trainer.test(model, data)
