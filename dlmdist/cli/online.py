"""`dlmdist online`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from dlmdist.cli import options
from dlmdist.cli.saved_models import print_model
from dlmdist.settings.online import LEARNERS, PerceptronSettings, RidgeSettings
from dlmdist.settings.validation import validated
lazy from dlmdist.data.opening import open_matching, open_table
lazy from dlmdist.engine.clusters import connect
lazy from dlmdist.online.model import OnlineModel
lazy from dlmdist.online.streaming import extend
lazy from dlmdist.online.training import train
lazy from dlmdist.report.online import contents
lazy from dlmdist.report.progress import show_progress
lazy from dlmdist.storage.model_file import read_model, write_model

_PERCEPTRON, _RIDGE = PerceptronSettings(), RidgeSettings()
_SETTINGS = dict.fromkeys(name for kind in LEARNERS.values() for name in kind.__struct_fields__)
_LISTS = ("p", "alpha", "y_range", "comparator")


def online(
    context: Context,
    data: options.Data,
    output: options.ModelOutput,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict: its name, or its position from 1.")
    ] = None,
    learner: Annotated[str, Option(metavar="NAME", help="perceptron for two classes, or ridge for numbers.")] = (
        "perceptron"
    ),
    id: options.Id = None,
    groups: options.Groups = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    p: Annotated[
        str, Option("--p", metavar="NUMBERS", help="The Perceptron's norm, or a grid: 2,4,8.")
    ] = f"{_PERCEPTRON.p:g}",
    alpha: Annotated[
        str, Option(metavar="NUMBERS", help="Ridge's penalty, or a grid: 0.1,1,10.")
    ] = f"{_RIDGE.alpha:g}",
    y_range: Annotated[str | None, Option(metavar="LOW,HIGH", help="What ridge clips targets to.")] = None,
    kernel: Annotated[str | None, Option(metavar="NAME", help="rbf or poly.")] = None,
    gamma: Annotated[float | None, Option(help="The kernel's scale. By default 1 / columns.")] = None,
    degree: Annotated[int, Option(help="The degree of poly.")] = _PERCEPTRON.degree,
    coef0: Annotated[float, Option(help="The constant of poly.")] = _PERCEPTRON.coef0,
    fit_intercept: Annotated[bool, Option(help="Whether the score has a constant term.")] = _PERCEPTRON.fit_intercept,
    scale: Annotated[str, Option(metavar="NAME", help="none keeps the columns as they are.")] = _PERCEPTRON.scale,
    select: Annotated[str, Option(metavar="NAME", help="checkpoint, penalized, last, or for ridge average.")] = (
        _PERCEPTRON.select
    ),
    comparator: Annotated[str | None, Option(metavar="NUMBERS", help="The weights for the margin bound.")] = None,
    margin: Annotated[float | None, Option(help="The comparator's margin.")] = None,
    shuffle: Annotated[bool, Option(help="Without a shuffle there is no certificate.")] = _PERCEPTRON.shuffle,
    random_order: Annotated[
        bool, Option("--random-order", help="State that the rows are new and in random order, to certify unshuffled.")
    ] = _PERCEPTRON.random_order,
    resume: Annotated[
        Path | None, Option(metavar="MODEL", help="Go on from this model, with its settings, in the rows' order.")
    ] = None,
    delta: options.Delta = _PERCEPTRON.delta,
    random_state: options.RandomState = _PERCEPTRON.random_state,
    workdir: Annotated[str | None, Option(metavar="DIR", help="The folder in which large input is shuffled.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    dashboard: options.Dashboard = False,
    as_json: options.Json = False,
    verbose: options.Verbose = True,
) -> None:
    """Learn in one pass, with a bound on the risk and no test set."""
    if learner not in LEARNERS:
        raise ValueError(f"learner must be one of {', '.join(map(repr, LEARNERS))}, not {learner!r}")
    earlier = None if resume is None else read_model(resume)
    if earlier is not None:
        if not isinstance(earlier, OnlineModel):
            raise ValueError(f"{resume} is a decision list; only an on-line model can go on learning")
        if _given(context, "learner") and learner != earlier.learner:
            raise ValueError(f"{resume} is a {earlier.learner} model, not {learner}")
        learner = earlier.learner
    given = {**(earlier.settings if earlier else {}), **_settings(context, learner), "random_order": random_order}
    settings = validated(LEARNERS[learner], given)
    if earlier and not (label or earlier.schema.label):
        raise ValueError("name the column to predict with --label")
    options.check_output(output, data)

    with connect(workers, scheduler, scheduler_file, dashboard=dashboard):
        if earlier:
            label, schema = label or earlier.schema.label, earlier.schema
            table = open_matching(
                options.source(data), schema, label, model=earlier, training_roles=True, groups=groups
            )
        else:
            table = open_table(options.source(data), label, options.read_settings(**context.params))
        options.tell(*table.notes)
        with show_progress(verbose) as progress:
            if earlier:
                model = extend(earlier, table, settings, progress=progress)
            else:
                model = train(table, settings, workdir=workdir, progress=progress)
        write_model(model := model.without_spare_rows(), output)
    options.tell(f"Wrote {output}. It holds {contents(model)}.")
    print_model(model, as_json)


def _given(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _settings(context: Context, learner: str) -> dict[str, Any]:
    """The settings that the user gave as flags."""
    given = {name: context.params[name] for name in _SETTINGS if _given(context, name)}
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        owners = [owner for owner, kind in LEARNERS.items() if name in kind.__struct_fields__]
        if learner not in owners:
            raise ValueError(f"{flag} is for --learner {owners[0]}")
        if name in _LISTS:
            try:
                given[name] = [float(item) for item in value.split(",")]
            except ValueError:
                raise ValueError(f"{flag} takes numbers with commas between them, not {value!r}") from None
            if name in ("p", "alpha") and len(given[name]) == 1:
                (given[name],) = given[name]
    return given
