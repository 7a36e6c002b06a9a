# A Lightning Trainer under ASHA with pausing. It needs lightning and scikit-learn: on a cluster, set
# trial.image to an image that has them.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: lightning
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  parameters:
    lr: {logUniform: [3e-3, 3e-2]}
  scheduler: {algorithm: asha, pause: true}
  budget: {trials: 3, parallel: 2}
  trial:
    sdk: true
    command: [python3, "${trial.filesDir}/train.py"]
    files:
      train.py: |
        import lightning
        import torch
        from nasop_sdk import Trial
        from nasop_sdk.lightning import NasopCallback
        from sklearn.datasets import load_digits
        from torch import nn
        from torch.utils.data import DataLoader


        class Classifier(lightning.LightningModule):
            def __init__(self, lr):
                super().__init__()
                self.save_hyperparameters()
                self.layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

            def training_step(self, batch, _):
                return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

            def validation_step(self, batch, _):
                self.log("val_accuracy", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters(), self.hparams.lr)


        trial = Trial(lr=0.01)
        lightning.seed_everything(trial.seed)
        images, labels = load_digits(return_X_y=True)
        rows = list(zip(torch.tensor(images / 16).float(), labels))
        trainer = lightning.Trainer(
            max_epochs=4,
            logger=False,
            enable_checkpointing=False,  # the callback saves
            callbacks=[NasopCallback()],
        )
        loaders = DataLoader(rows[:1400], 32, shuffle=True), DataLoader(rows[1400:], 128)
        trainer.fit(Classifier(trial.params["lr"]), *loaders)
