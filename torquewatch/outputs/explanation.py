"""Why one job is not running, and what happens next."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from torquewatch.cluster.ids import covers, is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.server import Rights
from torquewatch.diagnosis.facts import requests
from torquewatch.diagnosis.findings import CLUSTER
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Event
from torquewatch.outputs.advice import owner_advice
from torquewatch.outputs.report import decision_as_json
from torquewatch.outputs.why import ASK, STATES, Reason, ended, held, waiting
from torquewatch.plan.assess import Assessment
from torquewatch.plan.decision import Decision
from torquewatch.scheduler import named
from torquewatch.system.text import clip, counted, listed, local_time, printable, span

_WORTH_TELLING = ("intent", "repaired", "handed-over", "left", "failed")
_MOST_EVENTS = 6
_MOST_FINDINGS = 5  # in the text, for an array with thousands of members
_STOP_EVERY_JOB = ("scheduler-stalled", "no-usable-node")
_NOT_FOR_OWNERS = ("journal:", "rights:", "listing:")


def explain(
    assessment: Assessment, job: Job, history: Sequence[Event], log: Sequence[str] = ()
) -> dict[str, Any]:
    """`log` has the job's lines from the server's log. A job in state "gone" is known only so."""
    view = assessment.view
    decisions = _bearing_on(assessment, job)
    stuck = [decision for decision in decisions if not decision.finding.rule.is_a_note]
    reasons = [*dict.fromkeys(_reasons(view, job, log, bool(stuck)))]
    no_cause = not stuck and not any(reason.is_cause for reason in reasons)
    advice = [owner_advice(view, decision.finding) for decision in decisions]
    advice = [*filter(None, advice)] or ([ASK] if stuck else _most_useful(reasons))
    told = [event for event in history if event.kind in _WORTH_TELLING and event.subject == job.id]
    told = [event for event in told if event.at >= (job.ctime or 0)]
    shows_log = no_cause or stuck or job.state in ("C", "gone")
    is_owner = view.read.rights == Rights.USER and "torque" not in view.read.unknown
    return {
        "job": job.id,
        "state": STATES.get(job.state, job.state),
        "user": job.owner,
        "queue": job.queue,
        "request": requests.request(view, job),
        "comment": clip(job.comment),
        "waits_for": [reason.text for reason in reasons],
        "cause_found": not no_cause,
        "checked": _checked(assessment) if no_cause else [],
        "findings": [decision_as_json(decision) for decision in decisions],
        "done": [f"{local_time(event.at)}  {event.text}" for event in told[-_MOST_EVENTS:]],
        "log": ended.story(log)[-2 * _MOST_EVENTS :] if shows_log else [],
        "owner_can": [_what_to_run(view, job)]
        if no_cause
        else [*dict.fromkeys(filter(None, advice))],
        "for_its_owner": is_owner,
        "unknown": _unknown_to_an_owner(assessment) if is_owner else assessment.unknown,
    }


def as_text(told: dict[str, Any]) -> Iterator[str]:
    findings, more = told["findings"][:_MOST_FINDINGS], len(told["findings"]) - _MOST_FINDINGS
    for_staff = [] if told["for_its_owner"] else findings

    def named_by(finding: dict[str, Any]) -> str:
        subject = "" if finding["subject"] == told["job"] else f" ({finding['subject']})"
        return f"{finding['rule']}{subject}: {finding['summary']}"

    sections = {
        "request": [told["request"]],
        "comment": [told["comment"]],
        "why": [*["no cause was found"] * (not told["cause_found"]), *told["waits_for"]],
        "checked": [", ".join(told["checked"])],
        "stuck": [
            *(named_by(f) for f in findings if f["severity"] != "note"),
            *[f"and {more:,} more"] * (more > 0),
        ],
        "note": [named_by(f) for f in findings if f["severity"] == "note"],
        "evidence": [
            f"{k} = {_plain(v)}"
            for f in for_staff[:1]
            for k, v in f["evidence"].items()
            if v not in ("", [], None) and _plain(v) not in f["summary"]
        ],
        "log": told["log"],
        "done": told["done"],
        "next": [
            line
            for f in for_staff
            for line in (f"{f['decision']}: {f['reason']}", *map(shlex.join, f["commands"]))
            if f["severity"] != "note"
        ],
        "owner": told["owner_can"],
        "admin": [*{f["rule"]: f["advice"] for f in reversed(for_staff)}.values()],
        "not seen": told["unknown"],
    }
    about = [told["state"], *(f"{key} {told[key]}" for key in ("user", "queue") if told[key])]
    yield printable(f"{told['job']}  {', '.join(about)}")
    for label, lines in sections.items():
        for number, line in enumerate(dict.fromkeys(filter(None, lines))):
            yield f"  {'' if number else label:<9} {printable(line)}"


def _most_useful(reasons: Sequence[Reason]) -> list[str]:
    """To wait, or to ask, is advice only where there is no other."""
    advice = [reason.owner_can for reason in reasons if reason.owner_can]
    plain = [text for text in advice if text.startswith("Wait") or text == ASK]
    return [text for text in advice if text not in plain] or sorted(plain)[:1]


def _plain(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def _bearing_on(assessment: Assessment, job: Job) -> list[Decision]:
    """Its own findings, its array's or its members', and those that stop every queued job."""
    parent = parent_of(job.id) if is_member(job.id) else ""
    own = [
        decision
        for decision in assessment.decisions
        if covers(job.id, subject := decision.finding.subject) or subject == parent
    ]
    general = [
        decision
        for decision in assessment.decisions
        if decision.finding.subject == CLUSTER and decision.finding.rule.name in _STOP_EVERY_JOB
    ]
    return own + general if job.state == "Q" else own


def _reasons(view: ClusterView, job: Job, log: Sequence[str], stuck: bool) -> Iterator[Reason]:
    if is_parent(job.id) and (members := view.snapshot.member_states.get(short_id(job.id))):
        counts = ", ".join(f"{n:,} {STATES.get(s, s)}" for s, n in members.most_common())
        yield Reason(f"an array with members: {counts}", is_cause=not any(map(members.get, "QHW")))
        for member in speakers_for(view, job):
            for reason in _reasons(view, member, (), stuck):
                yield reason._replace(text=f"{short_id(member.id)}: {reason.text}")
    elif job.state in ("C", "gone"):
        yield from ended.reasons(job, view.snapshot, log)
    elif job.state in "RES":
        yield _running(view, job)
    else:
        yield from (holding := [*held.reasons(view, job)])
        in_line = job.state == "Q" and not holding and not is_parent(job.id)
        # Beside a finding, that it is next in line or will be looked at soon would mislead.
        yield from (
            r
            for r in waiting.reasons(view, job)
            if in_line and not (stuck and "Wait" in r.owner_can)
        )


def speakers_for(view: ClusterView, parent: Job) -> list[Job]:
    """One member for each state that is not running."""
    firsts = (next(iter(view.snapshot.members(parent.id, state)), "") for state in "QHW")
    return [*filter(None, map(view.snapshot.jobs.get, firsts))]


def _running(view: ClusterView, job: Job) -> Reason:
    started = f", started {span(view.now - job.start_time)} ago" if job.start_time else ""
    where = f" on {listed(job.nodes)}" if job.nodes else ""
    if job.state == "S":
        return Reason(f"it is suspended{where}{started}", ASK)
    nodes = filter(None, map(view.snapshot.nodes.get, job.nodes))
    if down := [node.name for node in nodes if node.down]:
        return Reason(f"it is shown as {STATES[job.state]}, but {listed(down)} is down", ASK)
    return Reason(f"it is {STATES[job.state]}{where}{started}")


def _checked(assessment: Assessment) -> list[str]:
    unknown, kind = assessment.snapshot.unknown, assessment.snapshot.policy.kind
    sources = {
        "queues": "its queue",
        "nodes": "that it fits the nodes and their free cores",
        "scheduler": f"what {named(kind).title} says",
    }
    return [
        "its holds, dependencies and start time",
        *(v for k, v in sources.items() if k not in unknown),
    ]


def _what_to_run(view: ClusterView, job: Job) -> str:
    scheduled, name = view.snapshot.scheduled(job), shlex.quote(short_id(job.id))
    commands = [f"tracejob {name}"]
    if named(view.read.policy.kind).lists_jobs:
        name = shlex.quote(scheduled.id) if scheduled else name
        commands[:0] = f"checkjob -v {name}", f"showstart {name}"
    return f"Run {', '.join(f'`{c}`' for c in commands)}, and show the output to an administrator."


def _unknown_to_an_owner(assessment: Assessment) -> list[str]:
    """One line stands for all that an account without rights cannot see."""
    lines = [line for line in assessment.unknown if not line.startswith(_NOT_FOR_OWNERS)]
    lines = [line.partition("; not checked")[0] for line in lines if "authoriz" not in line]
    checks = counted(len(assessment.blocked), "rule")
    return [*lines, f"with no operator's rights, {checks} could not be checked"]
