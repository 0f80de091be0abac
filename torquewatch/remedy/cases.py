"""Following repairs from poll to poll: what worked, and what someone else has changed."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from torquewatch.cluster.job import RUNNING, Job
from torquewatch.diagnosis.matching import Finding, lacking
from torquewatch.diagnosis.rules import Rule, RuleFile
from torquewatch.diagnosis.scene import Scene
from torquewatch.journal.memory import Case, Memory, OwnHold, RuleState
from torquewatch.journal.store import Event
from torquewatch.remedy import comments, own_holds

FAILURES_TO_STOP = 5
_OUTDATED = "the comment that torquewatch wrote on it is no longer true"


def case_of(memory: Memory, job: Job) -> Case | None:
    case = memory.cases.get(job.id)
    return case if case and job.ctime in (case.ctime, None) else None


def case_event(scene: Scene, kind: str, case: Case, text: str, **detail: object) -> Event:
    return Event(scene.now, kind, case.rule, case.job, text, {"action": case.action, **detail})


def succeed(scene: Scene, case: Case, text: str) -> Iterator[Event]:
    memory = scene.memory
    memory.cases[case.job] = replace(case, phase="idle", stuck_since=0)
    forget_failures(memory, case.rule)
    yield case_event(scene, "repaired", case, text, seconds=round(scene.steady - case.stuck_since))


def forget_failures(memory: Memory, rule: str) -> None:
    if rule in memory.rules and not memory.rules[rule].stopped:
        del memory.rules[rule]


def count_failure(scene: Scene, case: Case) -> Iterator[Event]:
    state = scene.memory.rules.get(case.rule, RuleState())
    if not state.stopped:
        jobs = tuple(dict.fromkeys((*state.failed_jobs, case.job)))
        scene.memory.rules[case.rule] = RuleState(jobs, stopped=len(jobs) >= FAILURES_TO_STOP)
        if len(jobs) >= FAILURES_TO_STOP:
            text = f"the repairs of {len(jobs)} jobs in a row failed: {', '.join(jobs)}"
            yield Event(scene.now, "rule-stopped", case.rule, "cluster", text)


def leave(scene: Scene, case: Case, why: str) -> Iterator[Event]:
    scene.memory.cases[case.job] = replace(case, phase="left", todo=(), intent=None, note=why)
    yield case_event(scene, "left", case, why)


def review(scene: Scene) -> list[Event]:
    events: list[Event] = []
    snapshot, cases = scene.snapshot, scene.memory.cases
    for held in snapshot.by_state.get("H", ()):
        if held.comment and "o" in held.holds and not case_of(scene.memory, held):
            events += _adopt(scene, held)
    for case in list(cases.values()):
        job = snapshot.jobs.get(case.job)
        if case.phase == "acting" or (job is None and not snapshot.is_gone(case.job)):
            continue
        if job is None or job.state == "C" or job.ctime not in (case.ctime, None):
            ran = (
                job
                and job.ctime == case.ctime
                and scene.memory.steady(job.start_time or 0) > case.acted_at
            )
            if case.phase == "following" and ran:
                events += succeed(scene, case, "it has run")
            elif case.phase != "idle":
                events.append(case_event(scene, "closed", case, "the job has left the queue"))
            del cases[case.job]
        elif case.hold:
            with scene.alone(case.rule, case.job):
                events += review_hold(scene, case, job)
        elif doubted := set(case.holds_in_doubt) & set(job.holds):
            hold = OwnHold(min(doubted), job.comment, job.mtime)
            why = "its hold may be the late effect of a qhold by torquewatch"
            events += leave(scene, replace(case, hold=hold), why)
        elif case.phase == "following":
            events += _follow(scene, case, job)
    return events


def _adopt(scene: Scene, job: Job) -> Iterator[Event]:
    """Keeps a hold in sight after the journal that recorded it was lost."""
    if written := comments.of_operator_hold(job.comment):
        hold = OwnHold("o", job.comment, job.mtime)
        since = scene.memory.steady(job.mtime or scene.now)
        case = Case(job.id, job.ctime, written[0], job.owner, written[1], since, hold=hold)
        yield from leave(
            scene, case, "its comment says that torquewatch held it, but no journal at hand does"
        )


def review_hold(scene: Scene, case: Case, job: Job) -> Iterator[Event]:
    assert case.hold
    if case.hold.kind in job.holds:
        if case.phase == "held" and (why := own_holds.doubt(scene, case.hold, job)):
            yield from leave(scene, case, why)
        else:
            scene.memory.cases[case.job] = replace(case, hold=own_holds.after_timer(case.hold, job))
    elif case.phase == "handed-over":
        scene.memory.cases[case.job] = replace(case, phase="idle", hold=None)
        yield case_event(scene, "closed", case, "its owner has released it")
    else:
        yield from leave(scene, replace(case, hold=None), "someone else lifted torquewatch's hold")


def _follow(scene: Scene, case: Case, job: Job) -> Iterator[Event]:
    if job.state == "E" or job.substate == RUNNING:
        yield from succeed(scene, case, "it is running")
    elif case.action == "release" and (scheduled := scene.snapshot.scheduled(job)):
        if scheduled.section != "blocked":
            yield from succeed(scene, case, "it is eligible again")
        elif "batch" in scheduled.holds:
            note = "it was held again after its release"
            scene.memory.cases[case.job] = replace(case, phase="idle", note=note)
            yield case_event(scene, "failed", case, note)
            yield from count_failure(scene, case)


def with_open_cases(
    scene: Scene, rules: Mapping[str, Rule], found: list[Finding], only: Job | None = None
) -> list[Finding]:
    """A job under our hold matches no rule, and must not drop out of sight for that."""
    open_cases, keys = {}, {finding.key for finding in found}
    for job_id in [only.id] if only else scene.memory.cases:
        job = scene.snapshot.jobs.get(job_id)
        case = case_of(scene.memory, job) if job else None
        if job is None or case is None:
            continue
        if case.hold or case.phase == "acting":
            finding = Finding(_rule_named(rules, case.rule), job.id, job, scene, case.summary)
            open_cases[finding.key] = finding
        elif comments.correction(case, job, still_matches=False) is not None:
            rule = _rule_named(rules, comments.rule_of(job.comment))
            finding = Finding(rule, job.id, job, scene, _OUTDATED, outdated=True)
            if (
                finding.key not in keys
                and not lacking(rule, scene)
                and rule.name not in scene.errors
            ):
                open_cases[finding.key] = finding
    return [finding for finding in found if finding.key not in open_cases] + [*open_cases.values()]


def _rule_named(rules: Mapping[str, Rule], name: str) -> Rule:
    """A rule that the site has since removed counts as disabled."""
    return rules.get(name) or Rule(name, RuleFile(enabled=False))
