"""A pretrained encoder: fetched, sorted, made elastic and cut."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
import transformers

from nasop.api.data import Data
from nasop.api.errors import SpecError
from nasop.api.one_shot import Elastic
from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.validation import check_spec
from nasop.protocol import Assignment, Start, StoreAddress, Task
from nasop.space.choices import ChoiceSpace
from nasop.store import FolderStore, layout
from nasop.store.checkpoints import fetch_checkpoint
from nasop_trial import predict
from nasop_trial.data import cached_dataset, load_test
from nasop_trial.errors import Invalid
from nasop_trial.inspection.pretrained import fetch_pretrained
from nasop_trial.model import Checkpoint, choice_points
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.fine_tuning import FineTuner
from nasop_trial.trainer.process_group import ProcessGroup
from nasop_trial.trainer.supernet.elastic import ElasticSupernet
from nasop_trial.trainer.supernet.importance import rank_layers, sort_widths
from tests.encoders import save_encoder, save_texts, slimming
from tests.unit.trial.learning import epoch, resumed, train, weights
from tests.unit.trial.test_supernets import stored

pytestmark = pytest.mark.xdist_group("transformers")
WEIGHTS = Start(checkpoint="")


class Fetched:
    def __init__(self, folder, data=None):
        spec = slimming(folder / "model", data or save_texts(folder))
        store, address = FolderStore(folder / "run"), StoreAddress(url="", run="")
        assignment = Assignment(tasks=[], store=address, data=spec["data"])
        _, encoder = fetch_pretrained(Spec.model_validate(spec), assignment, store)
        fetch_checkpoint(store, layout.PRETRAINED, folder / "checkpoint")
        self.checkpoint = Checkpoint.read(folder / "checkpoint")
        self.loader = DataLoader(cached_dataset(assignment, store), torch.device("cpu"))
        self._config = {"model": spec["model"] | {"encoder": encoder}, "training": spec["training"]}
        self._space = ChoiceSpace(choice_points(encoder))

    def supernet(self):
        learner = self._learner(ElasticSupernet, {"supernet": self._space.to_json()}, Elastic())
        learner.start_from(self.checkpoint, WEIGHTS)
        return learner

    def finalist(self, checkpoint, sizes):
        names = ("heads", "units")
        widths = {f"{k}{i}": n for i, s in enumerate(sizes) for k, n in zip(names, s, strict=True)}
        learner = self._learner(FineTuner, {"choices": {"depth": len(sizes), **widths}})
        learner.start_from(checkpoint, WEIGHTS)
        return learner

    def _learner(self, kind, model, *settings):
        config = self._config | {"model": self._config["model"] | model}
        task = Task(trial=0, attempt=1, seed=1, config=config)
        return kind(task, {}, self.loader, ProcessGroup(), *settings)


@pytest.fixture
def bert(tmp_path):
    save_encoder(tmp_path / "model")
    return Fetched(tmp_path)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_encoder_computes_what_the_transformers_library_does(tmp_path, family):
    theirs = save_encoder(tmp_path / "model", family, max_shard_size="8KB").base_model
    fetched = Fetched(tmp_path)
    mask = (tokens := fetched.loader.validation_inputs) >= 0
    states = theirs(tokens.where(mask, theirs.config.pad_token_id), mask.long()).last_hidden_state
    means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    torch.testing.assert_close(fetched.supernet().model.network.eval().features(tokens), means)


def test_another_kind_of_model_is_refused_by_name(tmp_path):
    save_encoder(tmp_path / "model", "electra", transformers.AutoModel)
    with pytest.raises(Invalid, match="type electra, and nasop takes bert, distilbert, roberta"):
        Fetched(tmp_path)


def test_neither_pickled_weights_nor_a_models_own_code_are_read(tmp_path):
    model = save_encoder(folder := tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModel": "m.M"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "m.py").write_text("raise SystemExit")
    Fetched(tmp_path)
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(Invalid, match=r"it has no model\.safetensors"):
        Fetched(tmp_path)


def test_a_spreadsheets_files_give_the_same_texts(tmp_path, bert):
    save_encoder((other := tmp_path / "other") / "model")
    data, lines = save_texts(other), (other / "more.txt").read_text()
    table = (other / "train.csv").read_text().replace(",", ";")
    (other / "train.csv").write_text(table, encoding="utf-16")
    (other / "more.csv").write_text(f"Text\r\n{lines}\r\n", encoding="utf-8-sig")
    found = Fetched(other, data | {"unlabelled": str(other / "more.csv")})
    assert found.loader.dataset.digest == bert.loader.dataset.digest


def test_numbers_are_labels_and_a_tab_separated_text_may_start_with_a_quotation_mark(tmp_path):
    save_encoder(tmp_path / "model")
    rows = ['"cat\t0', "dog\t7", 'rice"\t100', '"my" soup\t7.0'] * 5
    (file := tmp_path / "a.tsv").write_text("\n".join(["text\ty", *rows]))
    dataset = Fetched(tmp_path, {"path": str(file), "text": "text", "target": "y"}).loader.dataset
    assert (dataset.names["classes"], len(dataset.train.targets)) == (["0", "7", "100"], 18)


def test_raw_texts_are_labelled_as_in_training(tmp_path, bert):
    learner, test = bert.supernet(), pd.read_csv(tmp_path / "test.csv")
    model, names = learner.model.eval(), learner.checkpoint().names
    model.names, data = names, Data.model_validate(save_texts(tmp_path))
    logits = model(torch.from_numpy(load_test(data, tokenizer=names["tokenizer"]).inputs))
    found = predict(model, test[["text"]])
    assert found.prediction.tolist() == [names["classes"][at] for at in logits.argmax(1)]
    torch.testing.assert_close(torch.tensor(found.iloc[:, 1:].to_numpy()), logits.softmax(1))


def test_a_stray_full_stop_in_a_label_and_a_text_without_one_get_warnings(tmp_path):
    save_encoder(tmp_path / "model")
    (file := tmp_path / "a.csv").write_text(
        "text,y\n" + "cat,pet\ndog,pet.\nrice,food\nsoup,\n" * 3
    )
    dataset = Fetched(tmp_path, {"path": str(file), "text": "text", "target": "y"}).loader.dataset
    spelling, left_out = dataset.warnings
    assert '"pet" and "pet."' in spelling
    assert "left out 3 rows of 12" in left_out


def test_an_optimizer_that_is_partly_given_keeps_the_rate_for_fine_tuning():
    spec = Spec.model_validate(slimming("a", TEXTS, training={"optimizer": "Adam"}))
    assert runtime_of(spec).completed(None).training["optimizer"] == {"name": "Adam", "lr": 1e-4}


def test_a_new_head_starts_as_the_nearest_class_mean(bert):
    network, train = bert.supernet().model.network.eval(), bert.loader.dataset.train
    features = network.features(texts := torch.from_numpy(train.inputs))
    features = features - features.mean(0)
    means = torch.stack([features[train.targets == k].mean(0) for k in sorted({*train.targets})])
    nearest = torch.cosine_similarity(features[:, None], means, dim=2).argmax(1)
    assert torch.equal(network(texts).argmax(1), nearest)


def test_sorting_changes_no_output_and_puts_what_does_nothing_last(bert):
    epoch(learner := bert.supernet())
    network, loader = learner.model.network.eval(), bert.loader
    with torch.no_grad():
        network.layers[0].feed_forward.output.weight[:, :5] = 0
        network.layers[0].attention.output.weight[:, :8] = 0
        for part in network.layers[1].attention, network.layers[1].feed_forward:
            part.output.weight.zero_()
    before = network(texts := loader.validation_inputs)
    for sort in sort_widths, rank_layers:
        sort(network, texts, before.detach().softmax(1) * 0.99, lambda: None)
    torch.testing.assert_close(network(texts), before)
    assert not network.layers[0].feed_forward.output.weight[:, -5:].any()
    assert not network.layers[0].attention.output.weight[:, 8:].any()
    assert network.ranking[-1] == 1


def test_a_finalist_is_a_slice_of_the_supernet_and_learns_from_all_texts(bert):
    whole, sizes = bert.supernet(), [(1, 8), (2, 20)]
    assert [epoch(whole) for _ in range(whole.epochs)][-1]["val_accuracy"] > 0.9
    part = bert.finalist(stored(whole), sizes)
    whole.model.network.sizes, texts = sizes, bert.loader.validation_inputs
    torch.testing.assert_close(part.model.eval()(texts), whole.model.eval()(texts))
    assert sum(sum(chunk.sizes) for chunk in train(part)) == 120 + 100


@pytest.mark.parametrize("epochs", [2, 3])
def test_the_supernet_resumes_on_either_side_of_its_sorting(bert, epochs):
    whole = bert.supernet()
    for _ in range(epochs):
        epoch(whole)
    train(whole, chunks=1)
    again = resumed(whole, bert.supernet())
    assert epoch(whole) == epoch(again)
    assert torch.equal(weights(whole), weights(again))


def test_a_teacher_of_other_data_is_not_used(bert):
    whole = bert.supernet()
    for _ in range(3):
        epoch(whole)
    state = (saved := stored(whole)).state
    other = replace(saved, state=state | {"teacher": state["teacher"] | {"dataset": "other"}})
    assert sum(sum(chunk.sizes) for chunk in train(bert.finalist(other, [(1, 8)]))) == 120


TEXTS = {"path": "a.csv", "text": "text", "target": "label"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data": {"path": "a.csv", "target": "y"}}, "spec.data.text: is required"),
        ({"data": {"path": "a.csv", "text": "t"}}, "spec.data.target: must name the one column"),
        ({"model": {"factory": "a:b"}}, "elastic needs spec.model.pretrained"),
        ({"model": {"pretrained": "a", "hooks": "a:B"}}, "spec.model.hooks: cannot be given"),
        ({"search": {"algorithm": "darts"}}, "the supernet of a pretrained model is elastic"),
        ({"training": {"epochs": {"int": [1, 2]}}}, "the module's decisions alone"),
    ],
)
def test_a_mistake_is_named_before_any_job(fields, message):
    with pytest.raises(SpecError, match=message):
        check_spec(Spec.model_validate(slimming("a", TEXTS) | fields))
