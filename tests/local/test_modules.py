"""Searches of a user's module and of a pretrained encoder, as a user runs them."""

import json
import shutil
import sys

import pytest
import yaml

import nasop
from tests.local.laptop import CHECKOUT, digits
from tests.local.test_workflow import printed
from tests.scripts import choices
from tests.testbed.processes import run

ONE_CORE = {"resources": {"cpu": 1}}


def module(laptop, factory="Net", args=None, **fields):
    shutil.copy(CHECKOUT / "tests/scripts/choices.py", laptop.folder)
    model = {"factory": f"choices:{factory}", "args": args or {}}
    training = {"epochs": 2, "batchSize": 64, "optimizer": {"lr": 0.01}}
    return digits(model=model, training=training, **fields)


def test_choices_and_arguments_are_searched_together_within_a_size_limit(laptop):
    spec = module(
        laptop,
        args={"hidden": {"int": [4, 200]}},
        constraints=[{"metric": "parameters", "max": 6000}],
        search={"algorithm": "auto", "initial": [{"depth": 2, "mix1": "skip"}]},
        budget={"trials": 8},
    )
    assert "mix0=" in laptop.run(spec)
    trials = laptop.trials()
    assert [(t["state"], t["metrics"]["parameters"] <= 6000) for t in trials] == [
        ("Succeeded", 1)
    ] * 8
    assert trials[0]["parameters"]["mix1"] == trials[0]["decisions"]["mix1"] == "skip"
    for trial in trials[:2]:
        model = nasop.load_model("demo", laptop.store, trial=trial["number"], factory=choices.Net)
        assert sum(p.numel() for p in model.parameters()) == trial["metrics"]["parameters"]
    assert "Finished 9 trials" in laptop.run(spec | {"budget": {"trials": 9}})


@pytest.mark.thorough
def test_darts_under_a_latency_limit_leads_to_derive_eval_train_and_export(laptop):
    spec = module(
        laptop,
        "small",
        search={"algorithm": "darts"},
        hardware={"target": "torch", "networks": 5, "rounds": 2, "finalists": 1},
        constraints=[{"metric": "latency", "max": "1s"}],
        retrain={"top": 3},
    )
    assert "ms, with a spread" in laptop.run(spec)
    assert [t["stage"] for t in laptop.trials()] == ["supernet", *["search"] * 3, *["retrain"] * 3]
    (laptop.folder / "best.yaml").write_text(derived := printed(laptop, "derive", "demo", "-n3"))
    assert sorted(each["middle"] for each in yaml.safe_load(derived)) == ["skip", "tanh", "wide"]
    scored = json.loads(printed(laptop, "eval", "demo", "best.yaml", "-ojson"))
    assert all(each["metrics"]["val_accuracy"] > 0.2 for each in scored)
    (laptop.folder / "one.yaml").write_text("- {middle: tanh}")
    assert "middle=tanh" in laptop.on_store("train", "demo", "one.yaml", "--epochs", "1")
    assert "The networks take" in laptop.on_store("profile", "demo.yaml")
    assert "model.onnx is within" in laptop.on_store("export", "demo", "--factory", "choices:small")


@pytest.mark.thorough
def test_two_workers_train_a_modules_supernet(laptop):
    spec = module(laptop, search={"algorithm": "singlePath"}, budget={"trials": 2})
    laptop.run(spec | {"trial": {"workers": 2}})
    assert laptop.states() == ["Succeeded"] * 3


def test_a_misspelt_label_ends_the_run_before_any_trial(laptop):
    spec = module(laptop, "small", search={"initial": [{"midle": "skip"}]})
    assert 'did you mean "middle"?' in laptop.run(spec, status=1)
    assert not laptop.trials()


WITHOUT_NASOP = """
import sys
sys.modules["nasop"] = sys.modules["nasop_trial"] = None
import onnxruntime, transformers
folder, texts = sys.argv[1], ["my cat dog", "rice soup", "a very tall wide"]
tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
loader = transformers.AutoModelForSequenceClassification
model = loader.from_pretrained(folder, trust_remote_code=True)
inputs = tokenizer(texts, padding=True, return_tensors="pt")
logits = model(**inputs).logits.detach().numpy()
session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
[same] = session.run(None, {k: v.numpy() for k, v in inputs.items()})
assert abs(logits - same).max() < 1e-3
print(model.num_parameters(), *(model.config.id2label[n] for n in logits.argmax(1)))
"""


@pytest.mark.xdist_group("transformers")
def test_an_encoder_is_slimmed_and_its_front_loads_without_nasop(laptop, s3_server):
    from tests.encoders import save_encoder, save_texts, slimming

    save_encoder(laptop.folder / "model")
    s3_server.start()
    laptop.env |= (bucket := s3_server.new_bucket()).env
    for file in (laptop.folder / "model").iterdir():
        bucket.write(f"bert/{file.name}", file.read_bytes())
    texts = save_texts(laptop.folder)
    spec = slimming(f"{bucket.url}/bert", texts, trial=ONE_CORE, retrain={"top": 2})
    spec["objectives"].append({"metric": "flops", "direction": "minimize"})
    laptop.run(spec | {"constraints": [{"metric": "parameters", "max": 4000}]})
    trials = laptop.trials()
    assert [t["stage"] for t in trials] == ["supernet", *["search"] * 4, *["retrain"] * 2]
    assert [bool(t["checkpoint"]) for t in trials[1:]] == [False] * 4 + [True] * 2

    folder = printed(laptop, "export", "demo", "--front", "--to", "front").split()[0]
    best = trials[int(folder.removeprefix("front/"))]
    assert best["testMetrics"]["test_accuracy"] > 0.9
    env = laptop.env | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(laptop.folder / "hub")}
    found = run(sys.executable, "-c", WITHOUT_NASOP, laptop.folder / folder, env=env).stdout.split()
    assert found == [str(best["metrics"]["parameters"]), "pets", "=food", "größe"]
    assert best["metrics"]["parameters"] <= 4000
    again = yaml.safe_load(printed(laptop, "train", "demo", "--dry-run"))["spec"]
    assert (again["load"]["name"], again["load"]["trial"]) == ("demo", 0)
