"""ROC AUC and its kin, the positive class, and class weights."""

import numpy as np
import pytest
import torch
from sklearn import metrics

from nasop.api.data import Data
from nasop.api.errors import SpecError
from nasop.api.training import CLASS_METRICS, TRAINER_METRICS
from nasop_trial.data import Access, class_weights, load_dataset
from nasop_trial.data.classes import positive_class
from nasop_trial.data.dataset import Unsplit
from nasop_trial.model import class_metrics
from nasop_trial.trainer.data_loader import DataLoader
from tests.unit.trial.learning import OUTPUT, digits, epoch, new, prices, tensors

TWO = [{"dense": {"units": 2}}]


def rare(folder, labels=("fraud", "legit"), share=10, **fields):
    """One row in `share` has the first label, and a somewhat larger input."""
    is_rare = np.arange(400) % share == 0
    inputs = np.random.RandomState(0).normal(size=(400, 1)) + is_rare[:, None]
    np.savez(folder / "rare.npz", x=inputs, y=np.where(is_rare, *labels))
    return Data(path=str(folder / "rare.npz"), **fields)


def validated(learner):
    """Its metrics after an epoch, and the labels and probabilities that they should be of."""
    learner.reports_class_metrics = True
    found, (inputs, targets) = epoch(learner), tensors(learner.loader.dataset.validation)
    probabilities = learner.model.eval()(inputs).detach().double().softmax(1)
    return [found[name] for name in CLASS_METRICS], targets.numpy(), probabilities.numpy()


def test_with_several_classes_they_are_scikit_learns_macro_averages():
    found, truth, probabilities = validated(new(OUTPUT, batchSize=16))
    assert found == pytest.approx(
        [
            metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
            metrics.average_precision_score(truth, probabilities),
            metrics.f1_score(truth, probabilities.argmax(1), average="macro"),
            metrics.balanced_accuracy_score(truth, probabilities.argmax(1)),
        ]
    )


@pytest.mark.parametrize(("label", "positive"), [(None, 0), ("legit", 1)])
def test_with_two_they_are_those_of_the_positive_class(tmp_path, label, positive):
    dataset = load_dataset(rare(tmp_path, validation=0.5, positive=label))
    learner = new(TWO, loader=DataLoader(dataset, torch.device("cpu")), batchSize=16)
    found, truth, probabilities = validated(learner)
    assert found == pytest.approx(
        [
            metrics.roc_auc_score(truth, probabilities[:, 1]),
            metrics.average_precision_score(truth, probabilities[:, positive], pos_label=positive),
            metrics.f1_score(truth, probabilities.argmax(1), pos_label=positive),
            metrics.balanced_accuracy_score(truth, probabilities.argmax(1)),
        ]
    )
    assert learner.checkpoint().names["positive"] == (label or "fraud")


def test_they_are_reported_only_when_asked_for():
    assert tuple(epoch(new(OUTPUT))) == TRAINER_METRICS["classification"]


def test_confident_outputs_do_not_tie():
    logits = torch.tensor([[0.0, 20], [0, 25]])
    assert class_metrics(logits, torch.tensor([0, 1]), 1)["roc_auc"] == 1


def test_a_class_that_is_absent_counts_only_against_f1():
    logits = torch.tensor([[3.0, 0, 0], [0, 3, 0], [0, 1, 2]])
    found = class_metrics(logits, torch.tensor([0, 1, 1]), None)
    assert [*found.values()] == pytest.approx([1, 1, (1 + 2 / 3 + 0) / 3, 0.75])


@pytest.mark.parametrize(
    ("classes", "given", "positive"),
    [
        (["0", "1"], None, 1),
        (["1", "2"], None, 0),
        (["No", "Yes"], None, 1),
        (["ham", "spam"], None, 0),
        (["0", "1"], 0, 0),
        (["no", "yes"], False, 0),  # as YAML reads a bare no
    ],
)
def test_the_positive_class_is_the_named_the_usual_or_the_rarer_one(classes, given, positive):
    data = Data(path="x.npz", positive=given)
    assert positive_class(data, classes, np.array([0, 1, 1])) == positive


def test_a_misspelt_label_is_refused(tmp_path):
    with pytest.raises(SpecError, match=r'data.positive: "fruad" is not one of .*"fraud"'):
        load_dataset(rare(tmp_path, positive="fruad"))
    with pytest.raises(SpecError, match='classWeights: "11" is not one of the 10 classes'):
        new(classWeights={"11": 2})


def test_a_set_with_one_class_is_refused_only_where_they_are_wanted(tmp_path):
    def load(data, wanted=True):
        Unsplit(data, Access(lambda: None, None, None, None), None, wanted)

    load(data := rare(tmp_path, share=400, folds=2), wanted=False)
    with pytest.raises(SpecError, match=r'fold \d has only the class "legit", .* data.stratify'):
        load(data)
    np.savez(tmp_path / "test.npz", x=np.zeros((2, 1)), y=["legit"] * 2)
    with pytest.raises(SpecError, match='the test set has only the class "legit"'):
        load(rare(tmp_path, stratify=True, test=str(tmp_path / "test.npz")))


def test_weights_are_balanced_or_by_label_and_have_a_mean_of_one():
    classes, targets = ["a", "b", "c"], np.array([0, 0, 0, 0, 1, 2])
    assert class_weights("balanced", classes, targets).tolist() == [0.5, 2, 2]
    assert class_weights({"b": 7}, classes, targets).tolist() == [0.5, 3.5, 0.5]


@pytest.mark.parametrize("weights", ["balanced", {"fraud": 9}])
def test_weights_make_a_classifier_find_the_rare_class(tmp_path, weights):
    loader = DataLoader(load_dataset(rare(tmp_path, validation=0.5)), torch.device("cpu"))

    def share_flagged(weights):
        learner = new(TWO, loader=loader, optimizer="LBFGS", batchSize=200, classWeights=weights)
        found, (inputs, targets) = epoch(learner), tensors(loader.dataset.validation)
        logits = learner.model(inputs).detach()
        plain = torch.nn.functional.cross_entropy(logits, targets)
        assert found["val_loss"] == pytest.approx(float(plain))  # so that trials compare
        return (logits.argmax(1)[targets == 0] == 0).float().mean()

    assert share_flagged("none") < 0.3 < 0.5 < share_flagged(weights)


@pytest.mark.parametrize(
    ("loader", "weights", "message"),
    [
        (prices, "balanced", "is for classification"),
        (digits, "balance", "expected none, balanced or a map"),
        (digits, {"1": 0}, 'the weight of "1" must be above 0'),
    ],
)
def test_weights_that_make_no_sense_are_refused(loader, weights, message):
    with pytest.raises(SpecError, match=f"classWeights: {message}"):
        new(loader=loader(), classWeights=weights)
