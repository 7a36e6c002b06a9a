"""Whether an edit of a program's command line does no more than pass it new parameters."""

import json
from itertools import islice, zip_longest
from typing import Any

from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.command import OPTION, PARAMS_VARIABLE, build_launch
from nasop.space import Space
from nasop.space.edits import Migration
from nasop.space.values import as_number

_EXAMPLES = 200
_MARK = "\0"  # which no argument can hold


def only_passes_additions(old: Spec, new: Spec, backfill: dict[str, Any]) -> bool:
    """With `backfill`, the new command must hold all of the old one, and else only additions."""
    marks = {path: _marked(value) for path, value in backfill.items()}
    filling, marking = Migration(old, new, backfill), Migration(old, new, marks)
    for example in islice(Space(old).examples(), _EXAMPLES):
        before = _parts(_words(old.trial, example.parameters))
        after = _parts(_words(new.trial, filling.filled(example)))
        words = _words(new.trial, marking.filled(example))
        unrelated = [
            word
            for word, following in zip_longest(words, words[1:], fillvalue="")
            if _MARK not in word and not (OPTION.fullmatch(word) and following.startswith(_MARK))
        ]
        if not (_is_within(_parts(unrelated), before) and _is_within(before, after)):
            return False
    return True


def _marked(value: Any) -> Any:
    return {key: _marked(item) for key, item in value.items()} if isinstance(value, dict) else _MARK


def _words(trial: TrialSpec, parameters: dict[str, Any]) -> list[str]:
    """Also those within an argument, which may be a shell's whole command."""
    launch = build_launch(trial, parameters=parameters, number=0, seed=0, tag="", checkpoint_dir="")
    variables = [
        f"{each['name']}={each.get('value', json.dumps(each, sort_keys=True))}"
        for each in launch.env
        if each["name"] != PARAMS_VARIABLE
    ]
    text = " ".join([*launch.command, *launch.args, *variables])
    return text.replace(json.dumps(_MARK), _MARK).split()


def _parts(words: list[str]) -> list[object]:
    """Alike for `--lr=1e-3` and `--lr 0.001`."""
    parts = (part for word in words for part in word.split("="))
    return [part if (number := as_number(part)) is None else number for part in parts]


def _is_within(some: list[object], others: list[object]) -> bool:
    """In the same order."""
    rest = iter(others)
    return all(item in rest for item in some)
