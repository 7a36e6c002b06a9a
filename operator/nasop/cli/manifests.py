"""Commands that look at a manifest without running it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.architectures import Plots, Style, require_new_folder, show
from nasop.cli.common import (
    EXIT_BAD_INPUT,
    bad_input,
    eprint,
    load_checked,
    load_one,
    print_json,
    refuse,
)
from nasop.cli.options import OUTPUT, Where

Files = Annotated[list[Path], typer.Argument(help="Manifests.")]
Seed = Annotated[
    int | None,
    typer.Option(min=0, max=2**32 - 1, help="Seeds the draws. The default is search.seed."),
]


@dataclass(frozen=True)
class _SampleWhere(Where):
    # -n is the count.
    namespace: Annotated[str | None, typer.Option(help="The experiment's namespace.")] = None


def validate(files: Files) -> None:
    """Check manifests offline. An error or a warning names the field and the cause."""
    from nasop.api.errors import SpecError
    from nasop.engine.runtime import runtime_of
    from nasop.space import Space
    from nasop.space.choices import awaits_choices

    valid = True
    for file in files:
        try:
            for experiment in load_checked(file):
                count = Space(experiment.spec).count()
                size = "a continuous space" if count is None else count
                more = ", besides any choices in its model" * awaits_choices(experiment.spec)
                typer.echo(f"{file}: {experiment.metadata.name} is valid, with {size}{more}")
                for warning in runtime_of(experiment.spec).warnings():
                    eprint(f"Warning: {file}: {warning}")
        except SpecError as error:
            eprint(f"error: {file}: {error}")
            valid = False
    if not valid:
        raise typer.Exit(EXIT_BAD_INPUT)


def sample(
    where: _SampleWhere,
    file: Annotated[Path, typer.Argument(help="A manifest, or with --controller an experiment.")],
    count: Annotated[int, typer.Option("-n", min=1, help="How many to draw.")] = 5,
    seed: Seed = None,
    output: Annotated[Style, OUTPUT] = Style.TABLE,
    controller: Annotated[
        bool, typer.Option("--controller", help="Draw cells from a supernet's trained controller.")
    ] = False,
    unique: Annotated[bool, typer.Option("--unique", help="Draw no cell twice.")] = False,
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Leave out cells that are less likely than this.")
    ] = 0,
    plots: Plots = None,
) -> None:
    """Draw configs at random, without training them. They may repeat."""
    if not controller:
        names_a_run = where.store or where.namespace or where.run
        if unique or min_probability or plots or names_a_run or output == Style.YAML:
            refuse("of the options, a manifest takes -n, --seed and -o json; add --controller")
        return _sample_manifest(file, count, seed, output)
    from nasop.client import architectures

    with where.source() as source:
        require_new_folder(plots)
        found = source.find(str(file), where.run)
        seed = found.state.manifest.search.seed if seed is None else seed
        drawn = architectures.sample(found, count, seed, unique, min_probability)
        if len(drawn) < count:
            tries = count * architectures.TRIES_PER_SAMPLE
            eprint(f"Only {len(drawn)} of {tries} draws met the conditions.")
        return show(drawn, output, plots)


def _sample_manifest(file: Path, count: int, seed: int | None, output: Style) -> None:
    from nasop.api.spec import Search
    from nasop.client.display.formatting import summarize_configs
    from nasop.engine.runtime import runtime_of
    from nasop.engine.suggest import Proposer
    from nasop.engine.validation import Sizer

    with bad_input(file):
        spec = load_one(file, "sample", runnable=False).spec
        search = Search(algorithm="random", seed=spec.search.seed if seed is None else seed)
        proposer = Proposer(
            spec.model_copy(update={"search": search}), Sizer(spec, runtime_of(spec).known_data())
        )
        drawn = []
        for number in range(count):
            if not (trials := proposer.ask(number)):
                refuse(f"{file}: no config can be drawn. {proposer.last_refusal}")
            keys = "parameters", "decisions", "config"
            drawn.append({key: getattr(trials[0], key) for key in keys})
    if output == Style.JSON:
        print_json(drawn)
    else:
        typer.echo("\n".join(summarize_configs([each["config"] for each in drawn])))
