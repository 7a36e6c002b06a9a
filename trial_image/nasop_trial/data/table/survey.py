"""Which columns of a table can be features, for `nasop init`."""

from pathlib import Path

from nasop.api.data import Data
from nasop_trial.data.places import OnDisk
from nasop_trial.data.table.columns import counts_rows, describe_features
from nasop_trial.data.table.labels import has_numeric_targets, open_table, with_targets
from nasop_trial.data.table.opening import as_invalid
from nasop_trial.data.table.standalone.errors import TableError
from nasop_trial.data.table.standalone.features import is_numeric
from nasop_trial.data.table.standalone.numbers import check_numbers
from nasop_trial.data.table.standalone.sheet import Sheet
from nasop_trial.errors import Invalid


@as_invalid()
def usable_columns(file: Path, data: Data) -> tuple[list[str], dict[str, str]]:
    """Their names, and what is wrong with each other column, by its title."""
    whole = open_table(OnDisk(file), data)
    sheet = with_targets(whole, data, has_numeric_targets(whole, data), _ignore)
    targets = [sheet.find(name) for name in data.targets]
    usable, faults = [], {}
    for column, name in enumerate(sheet.header):
        if column in targets:
            continue
        if len(whole) > 9 and counts_rows(whole.columns[column]):
            fault = "it numbers the rows"
        else:
            fault = _fault(sheet, column, targets, data)
        if not fault:
            usable.append(name)
        elif name or any(sheet.columns[column].counts):
            faults[sheet.title(column)] = fault
    return usable, faults


def _fault(sheet: Sheet, column: int, targets: list[int], data: Data) -> str:
    if not (name := sheet.header[column]):
        return "it has no name"
    alone = data.model_copy(update={"features": [name]})
    try:
        if is_numeric(describe_features(sheet, targets, alone, _ignore)[0]):
            check_numbers(sheet, column)
    except TableError as error:
        return str(error).removeprefix(f"{sheet.origin}, ")
    except Invalid:  # that no feature is left
        return "it has no values"
    return ""


def _ignore(warning: str) -> None:
    """Loading the dataset gives it again."""
