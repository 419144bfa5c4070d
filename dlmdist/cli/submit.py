"""`dlmdist submit`: runs another dlmdist command as a batch job."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dlmdist.cli.options import tell
from dlmdist.engine.clusters import batch
from dlmdist.engine.rehearsal import rehearsal
from dlmdist.engine.whole_file import check_writable
lazy from dlmdist.engine.workdir import Workdir


def submit(
    context: typer.Context,
    system: Annotated[batch.System, Argument(case_sensitive=False, help="The batch system.")],
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="What to run, such as: train DATA ...")],
    nodes: Annotated[int, Option(min=1, help="How many nodes.")] = 1,
    cores: Annotated[int, Option(min=1, help="Cores on each node.")] = 4,
    memory: Annotated[str | None, Option(metavar="SIZE", help="Memory on each node, such as 16GB.")] = None,
    walltime: Annotated[
        str | None, Option("--walltime", "--time", metavar="TIME", help="The time limit, such as 02:00:00 or 2h.")
    ] = None,
    queue: Annotated[str | None, Option("--queue", "--partition", help="The queue or partition.")] = None,
    account: Annotated[str | None, Option(help="The account or project to charge.")] = None,
    name: Annotated[str, Option("--name", "--job-name", help="The job's name.")] = "dlmdist",
    log: Annotated[Path | None, Option(metavar="FILE", help="Append the command's output to this file.")] = None,
    parallel_environment: Annotated[
        str | None, Option(help="SGE's parallel environment: by default smp on one node, and mpi on several.")
    ] = None,
    directive: Annotated[
        list[str] | None, Option(metavar="TEXT", help="One more directive, without its prefix. May be repeated.")
    ] = None,
    setup: Annotated[
        list[str] | None, Option(metavar="CODE", help="Shell code to run first, such as 'module load mpich'.")
    ] = None,
    check: Annotated[
        bool, Option(help="Whether to try the command's files and settings first. Not for files that appear later.")
    ] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the job script instead of submitting it.")] = False,
) -> None:
    """Run a dlmdist command as a Slurm, PBS, LSF or SGE job."""
    job = batch.Job(
        command=[_program(), *command],
        folder=Path.cwd(),
        name=name,
        nodes=nodes,
        cores=cores,
        mebibytes=None if memory is None else batch.parse_memory(memory),
        seconds=None if walltime is None else batch.parse_walltime(walltime),
        queue=queue,
        account=account,
        log=log,
        parallel_environment=parallel_environment,
        directives=directive or (),
        setup=setup or (),
    )
    parsed = _parse_command(context.find_root(), command, nodes)
    script = batch.script(system, job)
    try:
        if check:
            _rehearse(parsed, log)
    except (ValueError, OSError) as error:
        if not dry_run:
            raise
        tell(f"warning: this job would fail: {error}")  # the script may be meant for another machine
    if dry_run:
        sys.stdout.buffer.write(os.fsencode(script))
    else:
        batch.send(system, script)


def _parse_command(root: Any, words: list[str], nodes: int) -> Any:
    """Parses the command now, so that a slip does not show only after hours in the queue."""
    name, *arguments = words
    command = None if name == "submit" else root.command.get_command(root, name)
    if command is None:
        raise ValueError(f"after --, give a dlmdist command such as train, not {name!r}")
    parsed = command.make_context(name, arguments, parent=root)
    given = parsed.params
    if "-" in (given.get("data") or ()):
        raise ValueError("a batch job has no standard input; give it files")
    if nodes > 1 and given.get("workers", 0) == 0:
        raise ValueError(f"this {name} command would run whole on each node; use --nodes 1")
    return parsed


def _rehearse(parsed: Any, log: Path | None) -> None:
    """Lets the command check its settings, its model and its output, and open its data, but do no work."""
    if log and not os.path.exists(log):
        check_writable(log)
    if parsed.params.get("data"):  # the other commands would run to their end
        with parsed, rehearsal():
            parsed.command.invoke(parsed)
    if workdir := parsed.params.get("workdir"):
        Workdir(workdir).check()


def _program() -> str:
    """This installation's dlmdist, which the job can run without activating an environment."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return os.path.abspath(found) if (found := shutil.which("dlmdist", path=search)) else "dlmdist"
