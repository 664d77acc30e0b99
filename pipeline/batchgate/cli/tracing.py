"""`batchgate runs trace`"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from batchgate import wording
from batchgate.cli import terminal
from batchgate.cli.options import Actor, AsJson, Reveal, Run, Session, WorkspaceDir, session
from batchgate.cli.terminal import cell, say, text
from batchgate.errors import BatchgateError, RequestError

if TYPE_CHECKING:
    from batchgate.trace.schema import ErrorRecord, Stop, Trace, TracedRecord, TraceStep

_SHOWN_ANCESTORS = 3


def trace(
    context: typer.Context,
    run: Run,
    record: Annotated[str | None, typer.Option(metavar="ID", help="Draw this record's path, such as orders:0.")] = None,
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="List the records that left or failed this node.")
    ] = None,
    errors: Annotated[bool, typer.Option("--errors", help="List the records that failed.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: 3 paths, or 20 rows of a list.")
    ] = None,
    reveal: Reveal = False,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the trace, and keep the run.")] = False,
    actor: Actor = None,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Follow records through a traced run.

    Example: batchgate runs trace last --errors
    """
    with session(context, workspace, as_json) as here:
        report = here.workspace.show(run)
        if (as_json or delete) and (record or node or errors or limit):
            raise RequestError(
                "--json and --delete take the whole trace. Leave out --record, --node, --errors and --limit."
            )
        if delete:
            here.workspace.trace_delete(report.run_id, actor=actor)
            terminal.print_json({"deleted": report.run_id}) if as_json else say(
                f"Deleted the trace of run {report.run_id}."
            )
            return
        found = here.workspace.trace(report.run_id, reveal=reveal)
        if as_json:
            terminal.print_json(found)
            return
        if node and node not in (known := [each.id for each in report.nodes]) and node not in _nodes(found):
            raise RequestError(f"This run has no node '{node}'. {wording.suggestion(node, known)}")
        ending = f"{report.outcome}, {report.disposition}"
        say(text("TRACE", "bold"), f"  {found.pipeline}, run {found.run_id} ({ending}): {_summary(found)}.")
        for note in found.notes or ():
            say(text("note: ", "yellow"), f"{note.node_id}: {note.message}" if note.node_id else note.message)
        say()
        if record:
            _draw_chosen(found, record)
        elif node or errors:
            _list(found, node, errors, limit or 20)
        else:
            _draw_first(here, found, limit or 3)


def announce(here: Session, run_id: str) -> None:
    """A trace that was not saved has already said so."""
    with suppress(BatchgateError):
        found = here.workspace.trace(run_id)
        say(f"Traced: {_summary(found)}. See it with: {here.command('runs', 'trace', run_id)}", errors=True)


def _summary(found: "Trace") -> str:
    told = f"{wording.count(found.sample_size, 'record')} in the sample"
    told += f", which hit its cap of {found.max_records:,}" if found.sample_exhausted else ""
    told += f"; {len(found.error_records):,} that failed outside it" if found.error_records else ""
    return told + (f", and more past the cap of {found.max_errors:,}" if found.errors_exhausted else "")


def _nodes(found: "Trace") -> set[str]:
    return {name for _, step in _steps(found) for name in _names(step)}


def _names(step: "TraceStep") -> set[str]:
    """Whatever `--node` may call the place of this step."""
    return {step.node_id, _stop(step, "").plain, *([step.error.source_node_id] if step.error else [])}


def _steps(found: "Trace") -> Iterator[tuple[str, "TraceStep"]]:
    """Each with the id that `--record` draws it by."""
    yield from ((path.record_id, step) for path in found.records for step in path.steps)
    yield from ((failed.record_id, failed.failure) for failed in found.error_records)


def _draw_first(here: Session, found: "Trace", most: int) -> None:
    for path in found.records[:most]:
        _draw(found, path)
    if (more := len(found.records) - most) > 0:
        say(text(f"and {wording.count(more, 'more path')}: see them with --limit, --record or --node", "dim"))
    if any(step.error for _, step in _steps(found)):
        terminal.suggest("What failed: ", here.command("runs", "trace", found.run_id, "--errors"))


def _draw_chosen(found: "Trace", record: str) -> None:
    wanted = {record, f"{found.run_id}:{record}"}
    paths = [p for p in found.records if any(wanted & {step.record_id, *step.derived_from} for step in p.steps)]
    failures = [failed for failed in found.error_records if failed.record_id in wanted]
    if not (paths or failures):
        raise RequestError(f"The record '{record}' is not in the trace. Follow one with `run --trace --trace-key`.")
    for path in paths:
        _draw(found, path)
    for failed in failures:
        _draw_failure(found, failed)


def _draw(found: "Trace", path: "TracedRecord") -> None:
    say(text(_short(found, path.record_id), "bold"))
    values: dict[str, str] = {}
    rows = []
    for step in path.steps:
        earlier = next((values[id_] for id_ in (step.record_id, *step.derived_from) if id_ in values), None)
        told = _fields(step.value, None if step.error else earlier)
        if (count := step.ancestors or len(step.derived_from)) > 1 and step.record_id not in values:
            some = wording.listing([_short(found, id_) for id_ in step.derived_from[:_SHOWN_ANCESTORS]])
            told += text(
                f"  from {some}{f' and {count - _SHOWN_ANCESTORS:,} more' * (count > _SHOWN_ANCESTORS)}", "dim"
            )
        values[step.record_id] = step.value
        rows.append([_stop(step, "red" if step.error else "cyan"), text(_short(found, step.record_id), "dim"), told])
        rows += [[text(""), text(""), _error(step)]] if step.error else []
    terminal.table(["", "", ""], rows, indent=2)
    say()


def _draw_failure(found: "Trace", failed: "ErrorRecord") -> None:
    say(
        text(_short(found, failed.record_id), "bold"),
        text("  outside the sample, so only its last value is known", "dim"),
    )
    rows = [[_stop(stop, "cyan"), text("")] for stop in failed.path]
    rows += [[_stop(failed.failure, "red"), _fields(failed.failure.value, None)], [text(""), _error(failed.failure)]]
    terminal.table(["", ""], rows, indent=2)
    say()


def _list(found: "Trace", node: str | None, only_errors: bool, most: int) -> None:
    chosen = [
        (id_, step)
        for id_, step in _steps(found)
        if step.error or not only_errors
        if node is None or node in _names(step)
    ]
    if not chosen:
        say("The trace has no such record.")
        return
    rows = [
        [text(_short(found, id_)), _stop(step, "cyan"), _fields(step.value, None), _error(step)]
        for id_, step in chosen[:most]
    ]
    terminal.table(["record", "node", "value", "error" * any(step.error for _, step in chosen)], rows)
    if (more := len(chosen) - most) > 0:
        say(text(f"and {more:,} more: see them with --limit or --json", "dim"))


def _fields(value: str, earlier: str | None) -> Text:
    """All of a record's fields, or those that differ from `earlier`: + added, ~ changed and - removed."""
    now, before = _parsed(value), _parsed(earlier) if earlier else None
    if now is None:
        return cell(value, 200)
    if before is None:
        return Text("  ").join(text(f"{name}=", "dim") + cell(item) for name, item in now.items())
    changes = [text(f"-{name}", "red") for name in before if name not in now]
    for name, item in now.items():
        if name not in before:
            changes.append(text(f"+{name}=", "green") + cell(item))
        elif item != before[name]:
            changes.append(text(f"~{name}=", "yellow") + cell(before[name]) + text(" -> ", "yellow") + cell(item))
    return Text("  ").join(changes) if changes else text("unchanged", "dim")


def _parsed(value: str) -> dict[str, str] | None:
    """Each field as JSON text, with its numbers as they are written. None for a value that was cut."""
    fields, position, decode = {}, 0, json.JSONDecoder().raw_decode
    try:
        while value[position] != "}":
            name, start = decode(value, position + 1)
            _, position = decode(value, start + 1)
            fields[name] = value[start + 1 : position]
    except (ValueError, IndexError):
        return None
    return fields


def _stop(stop: "Stop", style: str) -> Text:
    return text(f"{stop.node_id}.{stop.port}" if stop.port else stop.node_id, style)


def _error(step: "TraceStep") -> Text:
    if step.error is None:
        return text("")
    where = f" in {step.error.source_node_id}" if step.error.source_node_id != step.node_id else ""
    return text(f"{step.error.type}{where}: {step.error.message}", "red")


def _short(found: "Trace", record_id: str) -> str:
    return record_id.removeprefix(f"{found.run_id}:")
