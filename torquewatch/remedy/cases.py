"""Following repairs from poll to poll: what worked, and what someone else has changed."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from torquewatch.cluster.job import RUNNING, Job
from torquewatch.diagnosis.matching import Finding, lacking
from torquewatch.diagnosis.rules import Rule, RuleFile
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case, Memory, OwnHold, RuleState
from torquewatch.journal.store import Event
from torquewatch.remedy import comments, own_holds

FAILURES_TO_STOP = 5
_OUTDATED = "the comment that torquewatch wrote on it is no longer true"


def case_of(memory: Memory, job: Job) -> Case | None:
    case = memory.cases.get(job.id)
    return case if case and job.ctime in (case.ctime, None) else None


def case_event(view: ClusterView, kind: str, case: Case, text: str, **detail: object) -> Event:
    return Event(view.now, kind, case.rule, case.job, text, {"action": case.action, **detail})


def succeed(view: ClusterView, case: Case, text: str) -> Iterator[Event]:
    memory = view.memory
    memory.cases[case.job] = replace(case, phase="idle", stuck_since=0)
    forget_failures(memory, case.rule)
    yield case_event(view, "repaired", case, text, seconds=round(view.steady - case.stuck_since))


def forget_failures(memory: Memory, rule: str) -> None:
    if rule in memory.rules and not memory.rules[rule].stopped:
        del memory.rules[rule]


def count_failure(view: ClusterView, case: Case) -> Iterator[Event]:
    state = view.memory.rules.get(case.rule, RuleState())
    if not state.stopped:
        jobs = tuple(dict.fromkeys((*state.failed_jobs, case.job)))
        view.memory.rules[case.rule] = RuleState(jobs, stopped=len(jobs) >= FAILURES_TO_STOP)
        if len(jobs) >= FAILURES_TO_STOP:
            text = f"the repairs of {len(jobs)} jobs in a row failed: {', '.join(jobs)}"
            yield Event(view.now, "rule-stopped", case.rule, "cluster", text)


def leave(view: ClusterView, case: Case, why: str) -> Iterator[Event]:
    view.memory.cases[case.job] = replace(case, phase="left", todo=(), intent=None, note=why)
    yield case_event(view, "left", case, why)


def review(view: ClusterView) -> list[Event]:
    events: list[Event] = []
    snapshot, cases = view.snapshot, view.memory.cases
    for held in snapshot.by_state.get("H", ()):
        if held.comment and "o" in held.holds and not case_of(view.memory, held):
            events += _adopt(view, held)
    for case in list(cases.values()):
        job = snapshot.jobs.get(case.job)
        if case.phase == "acting" or (job is None and not snapshot.is_gone(case.job)):
            continue
        if job is None or job.state == "C" or job.ctime not in (case.ctime, None):
            ran = (
                job
                and job.ctime == case.ctime
                and view.memory.steady(job.start_time or 0) > case.acted_at
            )
            if case.phase == "following" and ran:
                events += succeed(view, case, "it has run")
            elif case.phase != "idle":
                events.append(case_event(view, "closed", case, "the job has left the queue"))
            del cases[case.job]
        elif case.hold:
            with view.alone(case.rule, case.job):
                events += review_hold(view, case, job)
        elif doubted := set(case.holds_in_doubt) & set(job.holds):
            hold = OwnHold(min(doubted), job.comment, job.mtime)
            why = "its hold may be the late effect of a qhold by torquewatch"
            events += leave(view, replace(case, hold=hold), why)
        elif case.phase == "following":
            events += _follow(view, case, job)
    return events


def _adopt(view: ClusterView, job: Job) -> Iterator[Event]:
    """Keeps a hold in sight after the journal that recorded it was lost."""
    if written := comments.of_operator_hold(job.comment):
        hold = OwnHold("o", job.comment, job.mtime)
        since = view.memory.steady(job.mtime or view.now)
        case = Case(job.id, job.ctime, written[0], job.owner, written[1], since, hold=hold)
        yield from leave(
            view, case, "its comment says that torquewatch held it, but no journal at hand does"
        )


def review_hold(view: ClusterView, case: Case, job: Job) -> Iterator[Event]:
    assert case.hold
    if case.hold.kind in job.holds:
        if case.phase == "held" and (why := own_holds.doubt(view, case.hold, job)):
            yield from leave(view, case, why)
        else:
            view.memory.cases[case.job] = replace(case, hold=own_holds.after_timer(case.hold, job))
    elif case.phase == "handed-over":
        view.memory.cases[case.job] = replace(case, phase="idle", hold=None)
        yield case_event(view, "closed", case, "its owner has released it")
    else:
        yield from leave(view, replace(case, hold=None), "someone else lifted torquewatch's hold")


def _follow(view: ClusterView, case: Case, job: Job) -> Iterator[Event]:
    if job.state == "E" or job.substate == RUNNING:
        yield from succeed(view, case, "it is running")
    elif case.action == "release" and (scheduled := view.snapshot.scheduled(job)):
        if scheduled.section != "blocked":
            yield from succeed(view, case, "it is eligible again")
        elif "batch" in scheduled.holds:
            note = "it was held again after its release"
            view.memory.cases[case.job] = replace(case, phase="idle", note=note)
            yield case_event(view, "failed", case, note)
            yield from count_failure(view, case)


def with_open_cases(
    view: ClusterView, rules: Mapping[str, Rule], found: list[Finding], only: Job | None = None
) -> list[Finding]:
    """A job under our hold matches no rule, and must not drop out of sight for that."""
    open_cases, keys = {}, {finding.key for finding in found}
    for job_id in [only.id] if only else view.memory.cases:
        job = view.snapshot.jobs.get(job_id)
        case = case_of(view.memory, job) if job else None
        if job is None or case is None:
            continue
        if case.hold or case.phase == "acting":
            finding = Finding(_rule_named(rules, case.rule), job.id, job, view, case.summary)
            open_cases[finding.key] = finding
        elif comments.correction(case, job, still_matches=False) is not None:
            rule = _rule_named(rules, comments.rule_of(job.comment))
            finding = Finding(rule, job.id, job, view, _OUTDATED, outdated=True)
            if finding.key not in keys and not lacking(rule, view) and rule.name not in view.errors:
                open_cases[finding.key] = finding
    return [finding for finding in found if finding.key not in open_cases] + [*open_cases.values()]


def _rule_named(rules: Mapping[str, Rule], name: str) -> Rule:
    """A rule that the site has since removed counts as disabled."""
    return rules.get(name) or Rule(name, RuleFile(enabled=False))
