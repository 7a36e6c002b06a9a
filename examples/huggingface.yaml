# A Hugging Face Trainer under ASHA with pausing. A tiny BERT learns whether a sequence holds the
# token 1, so nothing is downloaded. It needs transformers and accelerate: on a cluster, set
# trial.image to an image that has them.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: huggingface
spec:
  objectives:
    - {metric: eval_loss, direction: minimize}
  parameters:
    lr: {logUniform: [1e-3, 1e-2]}
  scheduler: {algorithm: asha, pause: true}
  budget: {trials: 3, parallel: 2}
  trial:
    sdk: true
    command: [python3, "${trial.filesDir}/train.py"]
    env:
      - {name: OUTPUT_DIR, value: "${trial.outputDir}"}
    files:
      train.py: |
        import os

        import nasop_sdk.huggingface
        import torch
        import transformers as hf

        trial = nasop_sdk.Trial(lr=0.003)
        hf.set_seed(0)
        rows = [{"input_ids": ids, "labels": int(1 in ids)} for ids in torch.randint(12, (500, 8))]
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        config = hf.BertConfig(vocab_size=12, num_hidden_layers=1, **sizes)

        arguments = hf.TrainingArguments(
            os.environ.get("OUTPUT_DIR", "output"),
            learning_rate=trial.params["lr"],
            num_train_epochs=4,
            eval_strategy="epoch",
            save_strategy="no",  # the callback saves
            report_to=[],
        )
        model = hf.BertForSequenceClassification(config)
        trainer = hf.Trainer(model, arguments, train_dataset=rows[:400], eval_dataset=rows[400:])
        nasop_sdk.huggingface.attach(trainer)
        trainer.train()
