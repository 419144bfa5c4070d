"""`dlmdist train`."""

from typing import Annotated, Any

from typer import Option

from dlmdist.cli import options
from dlmdist.cli.cluster_options import Dashboard, Scheduler, SchedulerFile, Workers
from dlmdist.cli.flags import parse_pairs, parse_penalty
from dlmdist.cli.inspecting import print_model
from dlmdist.settings.lists import DEFAULTS, ListSettings
from dlmdist.settings.validation import validated


def _flag(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def train(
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
    weight: options.Weight = None,
    kinds: Annotated[str, _flag("KINDS", "Some of threshold,set,sum,ball,hole,halfspace.")] = str(DEFAULTS.kinds),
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
    candidates: Annotated[str, _flag("N", "How many rows may be anchors, or all.")] = str(DEFAULTS.candidates),
    constrained: Annotated[
        bool, Option("--constrained", help="Never err on a row that a rule names.")
    ] = DEFAULTS.constrained,
    metric: Annotated[str, _flag("NAME", "euclidean, manhattan, cosine, rbf, poly or precomputed.")] = DEFAULTS.metric,
    metric_params: Annotated[str | None, _flag("PAIRS", "The kernel's parameters, such as gamma=0.1.")] = None,
    scale: Annotated[str, _flag("NAME", "none keeps the columns as they are in distances.")] = DEFAULTS.scale,
    form: Annotated[
        str | None, _flag("NAME", "Train a set covering machine: auto, conjunction or disjunction.")
    ] = DEFAULTS.form,
    delta: options.Delta = DEFAULTS.delta,
    random_state: options.RandomState = DEFAULTS.random_state,
    workdir: Annotated[str | None, _flag("DIR", "A folder or URL for the distance store and checkpoints.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    dashboard: Dashboard = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and train nothing.")] = False,
    as_json: options.Json = False,
    verbose: Annotated[bool, Option("--verbose/--quiet", " /-q", help="Whether to show progress.")] = True,
) -> None:
    """Train a decision list and bound its error."""
    given = {
        "kinds": kinds if kinds == "auto" else options.listed([kinds]),
        "max_tests": int(max_tests) if max_tests.isdecimal() else max_tests,
        "max_rules": max_rules,
        "certify": certify,
        "objective": objective,
        "min_recall": min_recall and parse_pairs(min_recall, "--min-recall"),
        "class_weight": class_weight
        if class_weight in (None, "balanced")
        else parse_pairs(class_weight or "", "--class-weight"),
        "search": search,
        "penalty": parse_penalty(penalty),
        "select": select,
        "candidates": int(candidates) if candidates.isdecimal() else candidates,
        "constrained": constrained,
        "metric": metric,
        "metric_params": metric_params and parse_pairs(metric_params, "--metric-params"),
        "scale": scale,
        "delta": delta,
        "random_state": random_state,
        "form": form,
    }
    settings = validated(ListSettings, given)
    options.check_output(output, data)

    from dlmdist.data.opening import open_table
    from dlmdist.engine.clusters import connect
    from dlmdist.engine.dataset import Dataset
    from dlmdist.engine.runner import Runner
    from dlmdist.report.progress import show_progress
    from dlmdist.report.rule_words import RuleWords
    from dlmdist.search import training
    from dlmdist.storage.model_file import write_model

    with connect(workers, scheduler, scheduler_file, dashboard=dashboard):
        precomputed = metric == "precomputed"
        reading = options.read_settings(
            id=id,
            ignore=ignore,
            keep=keep,
            categorical=categorical,
            missing=missing,
            encoding=encoding,
            groups=groups,
            weights=weight,
        )
        table = open_table(options.source(data), label, reading, precomputed=precomputed)
        options.tell(*table.notes)
        if dry_run:
            print(training.plan_training(Dataset(table, Runner(), passes=False), settings, workdir=workdir))
            return
        with show_progress(verbose) as progress:
            model = training.train(Dataset(table, Runner()), settings, workdir=workdir, progress=progress)
        write_model(model, output)
    options.tell(f"Wrote {output}. It holds {RuleWords(model).contents()}.")
    print_model(model, as_json)
