"""`dlmdist train`."""

from typing import Annotated, Any

from typer import Context, Option

from dlmdist.cli import options
from dlmdist.cli.parsing import list_settings
from dlmdist.cli.saved_models import print_model
from dlmdist.settings.lists import DEFAULTS
lazy from dlmdist.certificate.options import check_settings
lazy from dlmdist.data.opening import open_table
lazy from dlmdist.engine.clusters import connect
lazy from dlmdist.engine.dataset import Dataset
lazy from dlmdist.engine.runner import Runner
lazy from dlmdist.report.lists import contents
lazy from dlmdist.report.progress import show_progress
lazy from dlmdist.search import training
lazy from dlmdist.storage.model_file import write_model


def _flag(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def train(
    context: Context,
    data: options.Data,
    output: options.ModelOutput,
    label: Annotated[
        str | None, _flag("COLUMN", "The column to predict: its name, or its position from 1. Only LIBSVM needs none.")
    ] = None,
    id: options.Id = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    groups: options.Groups = None,
    weights: options.Weight = None,
    kinds: Annotated[str, _flag("KINDS", "The kinds of test to use, such as threshold,set.")] = str(DEFAULTS.kinds),
    max_tests: Annotated[str, _flag("N", "The most tests that a rule may have.")] = str(DEFAULTS.max_tests),
    max_rules: Annotated[int, _flag("N", "The most rules that a list may have.")] = DEFAULTS.max_rules,
    certify: Annotated[str, _flag("NAME", "The kind of certificate: held-out or compression.")] = DEFAULTS.certify,
    objective: Annotated[str, _flag("NAME", "error, or risk to rank rows by their chances.")] = DEFAULTS.objective,
    min_recall: Annotated[str | None, _flag("CLASS=SHARE", "A recall to certify, such as yes=0.8.")] = None,
    class_weight: Annotated[str | None, _flag("WEIGHTS", "balanced, or by class: a=1,b=4.")] = None,
    search: Annotated[str, _flag("NAME", "refine, or greedy, which only appends rules.")] = DEFAULTS.search,
    penalty: Annotated[
        list[str] | None,
        _flag("COSTS", "The greedy search's cost of a wrongly covered row: 4, a grid 1,4,inf, or by class a=1,b=4."),
    ] = None,
    select: Annotated[str, _flag("NAME", "How to choose a list: bound, theorem1, cv or none.")] = DEFAULTS.select,
    candidates: Annotated[str, _flag("N", "To how many rows to try distances, or all.")] = str(DEFAULTS.candidates),
    constrained: Annotated[
        bool, Option("--constrained", help="Never err on a row that a rule names.")
    ] = DEFAULTS.constrained,
    metric: Annotated[str, _flag("NAME", "euclidean, manhattan, cosine, rbf, poly or precomputed.")] = DEFAULTS.metric,
    metric_params: Annotated[str | None, _flag("PAIRS", "The kernel's parameters, such as gamma=0.1.")] = None,
    scale: Annotated[str, _flag("NAME", "With none, distances do not rescale the columns.")] = DEFAULTS.scale,
    form: Annotated[
        str | None, _flag("NAME", "Train a set covering machine: auto, conjunction or disjunction.")
    ] = DEFAULTS.form,
    delta: options.Delta = DEFAULTS.delta,
    random_state: options.RandomState = DEFAULTS.random_state,
    workdir: Annotated[str | None, _flag("DIR", "A folder or URL from which a stopped fit can resume.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    dashboard: options.Dashboard = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and train nothing.")] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = True,
) -> None:
    """Train a decision list and bound its error."""
    settings = list_settings(context.params)
    options.check_output(output, data)

    check_settings(settings)  # before a cluster starts, or `submit` queues the job
    with connect(workers, scheduler, scheduler_file, dashboard=dashboard):
        reading = options.read_settings(**context.params)
        table = open_table(options.source(data), label, reading, precomputed=metric == "precomputed")
        options.tell(*table.notes)
        if dry_run:
            print(training.plan_training(Dataset(table, Runner(), passes=False), settings, workdir=workdir))
            return
        with show_progress(verbose) as progress:
            model = training.train(Dataset(table, Runner()), settings, workdir=workdir, progress=progress)
        write_model(model, output)
    options.tell(f"Wrote {output}. It holds {contents(model)}.")
    print_model(model, as_json)
