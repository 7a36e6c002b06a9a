# A LoRA sweep on spot GPUs, with a rank for each layer and a cap on GPU hours.
# It is valid, but has NOT been run. It needs GPUs and an image of your own with torch, transformers,
# peft, accelerate and datasets, and its pods download the model and the data.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: lora
spec:
  objectives:
    - {metric: eval_loss, direction: minimize}  # from the dicts that Trainer prints
  parameters:
    lr: {logUniform: [2e-5, 1e-3]}
    dropout: {uniform: [0, 0.1]}
    ranks:
      list: {length: 12, of: {choice: [4, 8, 16, 32]}}
  scheduler: {algorithm: asha}
  budget: {trials: 60, parallel: 4, gpuHours: 24}
  trial:
    image: registry.example.com/lora:1
    command: [python, "${trial.filesDir}/finetune.py"]
    flags:
      lr: ${params.lr}
      dropout: ${params.dropout}
      ranks: ${params.ranks}
      output-dir: ${trial.checkpointDir}  # restored after a spot node is taken away
    metrics: {step: epoch}
    env:
      - {name: HF_HOME, value: /tmp/huggingface}
    resources: {cpu: 4, memory: 16Gi, gpu: 1}
    podTemplate:
      spec:  # GKE's names for spot nodes
        nodeSelector: {cloud.google.com/gke-spot: "true"}
        tolerations:
          - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
    files:
      finetune.py: |
        import argparse
        import json
        from pathlib import Path

        import transformers as hf
        from datasets import load_dataset
        from peft import LoraConfig, get_peft_model

        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float)
        parser.add_argument("--dropout", type=float)
        parser.add_argument("--ranks", type=json.loads)
        parser.add_argument("--output-dir")
        args = parser.parse_args()

        name = "FacebookAI/roberta-base"
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        data = load_dataset("nyu-mll/glue", "sst2").map(
            lambda rows: tokenizer(rows["sentence"], truncation=True), batched=True
        )
        ranks = {
            f"layer.{layer}.attention.self.{part}": rank
            for layer, rank in enumerate(args.ranks)
            for part in ("query", "value")
        }
        lora = LoraConfig(
            task_type="SEQ_CLS",
            target_modules=["query", "value"],
            rank_pattern=ranks,
            alpha_pattern={module: 2 * rank for module, rank in ranks.items()},
            lora_dropout=args.dropout,
        )
        trainer = hf.Trainer(
            model=get_peft_model(hf.AutoModelForSequenceClassification.from_pretrained(name), lora),
            args=hf.TrainingArguments(
                output_dir=args.output_dir,
                learning_rate=args.lr,
                num_train_epochs=9,
                per_device_train_batch_size=32,
                eval_strategy="epoch",
                save_steps=500,
                save_total_limit=2,
                report_to="none",
            ),
            train_dataset=data["train"],
            eval_dataset=data["validation"],
            data_collator=hf.DataCollatorWithPadding(tokenizer),
        )
        # An eviction can cut a checkpoint short. Trainer writes this file last.
        whole = [f.parent for f in Path(args.output_dir).glob("checkpoint-*/trainer_state.json")]
        newest = max(whole, key=lambda folder: int(folder.name.split("-")[1]), default=None)
        trainer.train(resume_from_checkpoint=newest and str(newest))
