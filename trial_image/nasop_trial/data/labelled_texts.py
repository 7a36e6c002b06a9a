"""A table of texts and labels, as the tokens of a pretrained model."""

from nasop.api.data import Data
from nasop_trial.data.files import unpacked
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.table.kinds import check_categories
from nasop_trial.data.table.labels import has_numeric_targets, open_table, part_of, with_targets
from nasop_trial.data.table.opening import as_invalid, read_text
from nasop_trial.data.table.split_column import split_keys
from nasop_trial.data.table.standalone.cells import tidy
from nasop_trial.data.table.standalone.files import read_sheet
from nasop_trial.data.table.standalone.numbers import check_numbers, read_numbers
from nasop_trial.data.table.standalone.sheet import Sheet
from nasop_trial.data.table.standalone.tokens import load_tokenizer, tokenize
from nasop_trial.errors import Invalid
from nasop_trial.log import say


def read_texts(
    file: Place, test: Place | None, more: Place | None, data: Data, tokenizer: str, tick: Tick
) -> Source:
    """`tokenizer` is its JSON."""
    loaded, name = load_tokenizer(tokenizer), str(data.text)
    warnings: list[str] = []

    @as_invalid()
    def labelled(place: Place) -> tuple[Part, Sheet]:
        sheet = open_table(place, data)
        texts, labels = sheet.find(name, "spec.data.text"), sheet.find(data.targets[0])
        are_numbers = has_numeric_targets(sheet, data)
        sheet, numbers = with_targets(sheet, data, are_numbers, warnings.append), {}
        if "" in (written := sheet.columns[texts].text.to_pylist()):
            raise sheet.fault(texts, "", "is empty; fill it in or delete the row")
        if are_numbers:
            check_numbers(sheet, labels)
            numbers = read_numbers(sheet, [labels], None, None)[0]
        else:
            check_categories(sheet, labels, is_target=True, are_labels=True)
        return part_of(sheet, tokenize(loaded, written, tick), [labels], numbers), sheet

    train, sheet = labelled(file)
    with as_invalid():
        keys = split_keys(sheet, data)
    return Source(
        train,
        (lambda: labelled(test)[0]) if test else None,
        names={"tokenizer": tokenizer, "text": name, "targets": data.targets},
        unlabelled=tokenize(loaded, _unlabelled(more, name), tick) if more else None,
        vocabulary=loaded.get_vocab_size(),
        warnings=warnings,
        split_keys=keys,
    )


@as_invalid()
def _unlabelled(file: Place, column: str) -> list[str]:
    field = "spec.data.unlabelled"
    if file.name.lower().removesuffix(".gz").endswith(".txt"):
        texts = [tidy(line) for line in read_text(file).splitlines()]
    else:
        sheet = read_sheet(
            unpacked(file), str(file), column, field, say, holds_texts=True, least_columns=1
        )
        texts = sheet.columns[sheet.find(column, field)].text.to_pylist()
    if not any(texts):
        raise Invalid(f"{field}: {file} has no texts")
    return list(filter(None, texts))
