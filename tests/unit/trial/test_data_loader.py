import itertools

import pytest
import torch

from nasop.api.training import Augment
from nasop_trial.trainer.augment import crop_and_flip
from tests.unit.trial.learning import OUTPUT, digits, epoch, new, tensors, train


def inputs_of(learner):
    return torch.cat([chunk.inputs for chunk in train(learner)])


@pytest.mark.parametrize(
    ("size", "sizes"),
    [(128, [128, 129]), (32, [32] * 7 + [33]), (100, [100, 100, 57]), (999, [257]), (1, [1] * 257)],
)
def test_a_last_sample_joins_the_batch_before_it(size, sizes):
    assert [n for chunk in train(new(OUTPUT, batchSize=size)) for n in chunk.sizes] == sizes


def test_each_epoch_has_every_sample_once_in_an_order_that_the_trials_seed_leaves_alone():
    learner = new(batchSize=10)
    first = inputs_of(learner)
    epoch(learner)
    second = inputs_of(learner)
    assert not torch.equal(first, second)
    assert sorted(first.tolist()) == sorted(second.tolist())
    assert torch.equal(first, inputs_of(new(seed=2, batchSize=64)))
    assert not torch.equal(first, inputs_of(new(data={"seed": 1})))


def test_inputs_are_normalised_by_the_training_samples_and_labels_never():
    [chunk] = train(new(shuffle=False))
    assert float(chunk.inputs.mean()) == pytest.approx(0, abs=1e-5)
    assert float(chunk.inputs.std(correction=0)) == pytest.approx(1, abs=1e-5)
    assert torch.equal(chunk.targets, tensors(digits().dataset.train)[1])


def naive(image, padding, row, column, flip):
    channels, height, width = image.shape
    padded = image.new_zeros(channels, height + 2 * padding, width + 2 * padding)
    padded[:, padding : padding + height, padding : padding + width] = image
    crop = padded[:, row : row + height, column : column + width]
    return crop.flip(2) if flip else crop


@pytest.mark.parametrize("padding", [0, 2])
def test_a_batch_is_cropped_and_flipped_as_each_image_would_be(padding):
    draws = list(itertools.product(range(2 * padding + 1), range(2 * padding + 1), (0, 1)))
    images = torch.randint(256, (len(draws), 3, 5, 7), generator=torch.Generator().manual_seed(0))
    expected = [naive(image, padding, *draw) for image, draw in zip(images, draws, strict=True)]
    found = crop_and_flip(images.byte(), padding, *torch.tensor(draws).T)
    assert torch.equal(found, torch.stack(expected).byte())


@pytest.mark.parametrize("flip", [False, True])
def test_every_crop_and_flip_is_drawn_and_the_padding_is_black(flip):
    learner = new(shuffle=False, augment={"crop": 1, "flip": flip})
    found = learner.model.inputs.invert(inputs_of(learner)).round().byte()
    originals, _ = tensors(digits().dataset.train)
    draws = list(itertools.product(range(3), range(3), range(1 + flip)))
    drawn = {
        next(draw for draw in draws if torch.equal(naive(original, 1, *draw), image))
        for original, image in zip(originals, found, strict=True)
    }
    assert drawn == set(draws)


def test_cifar_alone_is_augmented_unasked():
    cifar = {"name": "CIFAR100"}
    assert new(data=cifar).cursor.sampling.augment == Augment(crop=4, flip=True)
    assert new(data=cifar, augment={}).cursor.sampling.augment == Augment()
    assert new(data={"name": "MNIST"}).cursor.sampling.augment == Augment()
