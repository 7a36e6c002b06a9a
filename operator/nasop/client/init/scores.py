"""The score that a script prints, found among its calls of `print` and of loggers."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from nasop.client.init.source import Source

_PRINTING = ("print", "pprint", "write", "echo", "info", "warning", "report")
_LOWER = "loss|logloss|nll|error|err|mse|rmse|mae|mape|perplexity|ppl|wer|cost"
_HIGHER = r"accuracy|acc|auc|auroc|f1|r2|score|precision|recall|reward|bleu|m?iou|dice|psnr|top ?1"
_SCORE = re.compile(rf"(?<![a-z0-9])(?:({_LOWER})|{_HIGHER})(?![a-z])[\d@ ]*$")
_PART = re.compile(r"(?i)(?<![a-z])(validation|valid|val|dev|eval|cv|test|train|training)(?![a-z])")
_VALUE = "\0"  # stands for a printed value
_FIELD = re.compile(r"\{[^{}]*\}")
_PERCENT = re.compile(r"%%|%(\(\w+\))?[-+ #0-9.]*[a-zA-Z]")


@dataclass(frozen=True)
class Score:
    metric: str
    direction: str
    line: int
    part: str = ""  # of the data, such as "val"
    pattern: str | None = None  # where the usual formats would miss it, or mix it with another

    @property
    def rank(self) -> tuple[int, bool, bool, int]:
        """Validation first, and training last. A later line is likelier to be the result."""
        part = {"": 2, "test": 1, "train": 3, "training": 3}.get(self.part, 0)
        return part, self.pattern is not None, self.direction == "minimize", -self.line


def printed_scores(source: Source) -> list[Score]:
    """The likeliest objective comes first."""
    scores: list[Score] = []
    for call in source.calls():
        if source.called(call) in _PRINTING and call.args:
            scores += _in_dicts(source, call)
            for line in _printed(source, call).splitlines():
                scores += _in_line(line, call.lineno)
            if source.called(call) == "print" and len(call.args) == 1:
                scores += _alone(source, call.args[0])
        elif source.called(call) == "fit" and {"keras", "tensorflow"} & {*source.imports()}:
            is_validated = any((each.arg or "").startswith("validation_") for each in call.keywords)
            scores += _named("val_loss" if is_validated else "loss", call.lineno)
        elif source.called(call) == "Trainer" and "transformers" in source.imports():
            is_validated = any(each.arg == "eval_dataset" for each in call.keywords)
            scores += _named("eval_loss" if is_validated else "train_loss", call.lineno)
    return sorted(scores, key=lambda score: score.rank)


def _named(name: str, line: int, pattern: str | None = None) -> Iterator[Score]:
    """Nothing, unless the name is that of a score."""
    words = re.sub(r"[^a-z0-9@]+", " ", name.lower()).strip()
    if found := _SCORE.search(_PART.sub("", words).strip()):
        is_negated = re.search(r"\bneg", words)  # as scikit-learn's scorers are
        direction = "minimize" if found[1] and not is_negated else "maximize"
        yield Score(name, direction, line, "".join(_PART.findall(words)[-1:]), pattern)


def _in_dicts(source: Source, call: ast.Call) -> Iterator[Score]:
    node = source.definition(call.args[0])
    if isinstance(node, ast.Call) and source.called(node) == "dumps" and node.args:
        node = source.definition(node.args[0])
    names: list[object] = []
    if isinstance(node, ast.Dict):
        names = [source.value(key) for key in node.keys if key]
    elif isinstance(node, ast.Call) and source.called(node) == "dict":
        names = [keyword.arg for keyword in node.keywords]
    for name in names:
        if isinstance(name, str):
            yield from _named(name, call.lineno)


def _alone(source: Source, node: ast.expr) -> Iterator[Score]:
    """As in `print(accuracy)`, where only the code names the number."""
    name = source.called(node) if isinstance(node, ast.Call) else ast.unparse(node)
    if re.fullmatch(r"\w+", name, re.ASCII) and _text(source, node) == _VALUE:
        yield from _named(name, node.lineno, rf"^(?P<{name}>\S+)$")


def _in_line(text: str, line: int) -> Iterator[Score]:
    for value in re.finditer(f"{_VALUE}(?!/)", text):  # 98/100 is a count
        before = text[: value.start()]
        label = before.rpartition(_VALUE)[2]
        parts = list(_PART.finditer(before))
        pair = re.search(r"(?:^|[\s,;|\[(])([A-Za-z][\w/.-]*)=$", label)
        if pair and (not parts or _PART.search(pair[1])):
            yield from _named(pair[1], line)
            continue
        words = re.findall(r"[a-z0-9]+", re.split(r"[,;|]", label)[-1].lower())[-3:]
        if parts and not _PART.search(" ".join(words)):
            words.insert(0, parts[-1][0].lower())
        name = "_".join(words).lstrip("0123456789_")
        # From "val" on, so that the same label on a line of training does not match.
        pieces = before[parts[-1].start() if parts else 0 :].strip().split(_VALUE)
        start = ".*?".join(re.escape(piece).replace("\\ ", " ") for piece in pieces)
        yield from _named(name, line, rf"{start.removeprefix('.*?')}\s*(?P<{name}>\S+)")


def _printed(source: Source, call: ast.Call) -> str:
    first, *others = (_text(source, node) for node in call.args)
    if others and source.called(call) in ("info", "warning"):
        return _with_percent(first)
    gap = next((source.value(each.value) for each in call.keywords if each.arg == "sep"), " ")
    return (gap if isinstance(gap, str) else " ").join([first, *others])


def _text(source: Source, node: ast.expr, *, is_named: bool = False) -> str:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.JoinedStr(values=values):
            return "".join(_text(source, each) for each in values)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return (_text(source, left) + _text(source, right)).replace(_VALUE * 2, _VALUE)
        case ast.BinOp(left=left, op=ast.Mod()):
            return _with_percent(_text(source, left))
        case ast.Call(func=ast.Attribute(value=template, attr="format")):
            return _FIELD.sub(_VALUE, _text(source, template))
        case ast.Name() if not is_named:
            return _text(source, source.definition(node), is_named=True)
    return _VALUE


def _with_percent(template: str) -> str:
    return _PERCENT.sub(lambda found: "%" if found[0] == "%%" else _VALUE, template)
