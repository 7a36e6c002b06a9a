"""Whether an edit of a program's command line does no more than pass it new parameters."""

import json
from collections import Counter
from itertools import islice, zip_longest
from typing import Any

from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.command import OPTION, PARAMS_VARIABLE, build_launch
from nasop.space import Space
from nasop.space.edits import Migration, added_parameters
from nasop.space.values import as_number

_EXAMPLES = 20
_MARK = "\0"  # which no argument can hold


def only_passes_additions(old: Spec, new: Spec, backfill: dict[str, Any]) -> bool:
    """With `backfill`, the new command must hold all of the old one, and else only additions."""
    marks = {each.path: _marked(backfill[each.path]) for each in added_parameters(old, new)}
    filling, marking = Migration(old, new, backfill), Migration(old, new, marks)
    for example in islice(Space(old).examples(), _EXAMPLES):
        before = _counted(_words(old.trial, example.parameters))
        after = _counted(_words(new.trial, filling.filled(example.parameters)))
        words = _words(new.trial, marking.filled(example.parameters))
        unrelated = [
            word
            for word, following in zip_longest(words, words[1:], fillvalue="")
            if _MARK not in word and not (OPTION.fullmatch(word) and following.startswith(_MARK))
        ]
        if not (marks and _counted(unrelated) <= before <= after):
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


def _counted(words: list[str]) -> Counter[object]:
    """Alike for `--lr=1e-3` and `--lr 0.001`."""
    parts = (part for word in words for part in word.split("="))
    return Counter(part if (number := as_number(part)) is None else number for part in parts)
