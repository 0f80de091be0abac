"""Rule files: the shipped ones, with a site's overrides and additions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from torquewatch.diagnosis.conditions import Condition, parse_conditions
from torquewatch.diagnosis.facts import FACTS, Fact, SubjectKind
from torquewatch.scheduler import kinds
from torquewatch.settings.toml_file import Duration, convert, key_name, read_toml, tidy_keys
from torquewatch.system.errors import ConfigError
from torquewatch.system.shipped import shipped
from torquewatch.system.text import unknown_name

Severity = Literal["critical", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
PLACEHOLDER = re.compile(r"\{(\w+)\}")

_RULE_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")
_MOST_RULES = 500
_SHORTEST_WARNING = 86400
if TYPE_CHECKING:
    ExampleScheduler = str
else:
    ExampleScheduler = Literal[*kinds(), "silent"]


class Example(Struct, frozen=True):
    """A situation, as a saved capture or as TORQUE's and the scheduler's own attributes."""

    title: str = ""
    subject: str = ""
    capture: str = ""
    jobs: tuple[dict[str, Any], ...] = ()
    nodes: tuple[dict[str, Any], ...] = ()
    queues: tuple[dict[str, Any], ...] = ()
    scheduler: ExampleScheduler = "maui"
    scheduled: tuple[dict[str, Any], ...] = ()
    reservations: tuple[dict[str, Any], ...] = ()
    table_is_full: bool = False
    log: tuple[str, ...] = ()


class RuleFile(Struct, frozen=True):
    description: str = ""
    enabled: bool = True
    subject: SubjectKind = "job"
    severity: Severity = "warning"
    when: dict[str, Any] = {}
    yields_to: tuple[str, ...] = ()
    after: Duration = Duration(0)
    since: str = ""
    prefer_observation: bool = False
    summary: str = ""
    evidence: tuple[str, ...] = ()
    caused_by: str = ""
    cores: str = "cores"
    advice: str = ""
    owner_advice: str = ""
    repair: tuple[str, ...] = ()
    attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    retry_after: Annotated[tuple[Duration, ...], Meta(min_length=1)] = (
        Duration(600),
        Duration(1800),
    )
    last_attempt: Literal["same", "hand-over", "delete"] = "same"
    site_wide_users: Annotated[int, Meta(ge=0)] = 0
    site_wide_for: Duration = Duration(6 * 3600)
    worked_at: str = ""
    hold_after_requeue: Duration = Duration(300)
    comment: str = ""
    release_if_vouched: bool = False
    dead_wood: bool = False
    delete_after: Duration | None = None
    must_match: tuple[Example, ...] = ()
    must_not_match: tuple[Example, ...] = ()


class NamedAction(Protocol):
    """What a rule needs to know of an action that it names."""

    subject: SubjectKind
    is_attempt: bool


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    file: RuleFile
    conditions: tuple[Condition, ...] = ()
    paths: tuple[Path, ...] = ()
    written: Mapping[str, Any] | None = None  # the merged TOML
    repairs: bool = False  # one of its actions does more than write a comment

    @property
    def is_a_note(self) -> bool:
        return self.file.severity == "note"

    @property
    def offers_more(self) -> bool:
        """`repair` offers a person something for its jobs that the daemon would not do."""
        return self.file.dead_wood or self.file.release_if_vouched

    def fact(self, name: str) -> Fact:
        facts = FACTS[self.file.subject]
        return facts.get(name) or facts[key_name(name)]

    @cached_property
    def quoted_facts(self) -> list[str]:
        """The facts that a finding shows."""
        file, known = self.file, FACTS[self.file.subject]
        texts = (file.summary or file.description, file.advice, file.owner_advice, file.comment)
        named = (*(file.evidence or file.when), file.since, file.caused_by, file.cores)
        names = map(key_name, (*named, *PLACEHOLDER.findall(" ".join(texts))))
        return [name for name in dict.fromkeys(names) if name in known]

    @cached_property
    def fact_names(self) -> list[str]:
        file = self.file
        texts = " ".join((file.summary, file.advice, file.owner_advice, file.comment))
        named = (*file.when, *file.evidence, file.since, file.worked_at, file.caused_by, file.cores)
        return [key_name(name) for name in (*named, *PLACEHOLDER.findall(texts)) if name]


def rule_files(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir()) if folder.exists() else []
    except OSError as error:
        raise ConfigError(f"{folder}: {error.strerror}") from None
    files = [p for p in paths if p.suffix.lower() == ".toml" and not p.name.startswith(".")]
    if len(files) > _MOST_RULES:
        raise ConfigError(f"{folder}: more than the limit of {_MOST_RULES} rule files")
    return files


def read_rules(site_folder: Path | None, actions: Mapping[str, NamedAction]) -> dict[str, Rule]:
    """Every rule, disabled ones too, each after those that it yields to."""
    sources: dict[str, list[Path]] = {}
    for path in rule_files(shipped("rules")) + (rule_files(site_folder) if site_folder else []):
        name = path.stem.lower().replace("_", "-")
        if not _RULE_NAME.fullmatch(name):
            raise ConfigError(f"{path}: a rule's file name has letters, digits and hyphens only")
        sources.setdefault(name, []).append(path)
    rules = {
        name: _load_rule(name, paths, sources.keys() - {name}, actions)
        for name, paths in sources.items()
    }
    try:
        order = TopologicalSorter({name: rule.file.yields_to for name, rule in rules.items()})
        return {name: rules[name] for name in order.static_order()}
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise ConfigError(
            f"{site_folder}: rules yield to each other in a circle: {circle}"
        ) from None


def _load_rule(
    name: str, paths: list[Path], others: set[str], actions: Mapping[str, NamedAction]
) -> Rule:
    written: dict[str, Any] = {}
    for path in paths:
        table = tidy_keys(read_toml(path), path)
        if isinstance(table.get("when"), dict):
            table["when"] = written.get("when", {}) | tidy_keys(table["when"], path)
        written |= table
    where = paths[-1]
    file = convert(written, RuleFile, where)
    try:
        if not file.when:
            nearest = unknown_name("rule", name, others)
            raise ValueError(f"a new rule needs a [when] table. If this is an override: {nearest}")
        file = replace(file, repair=tuple(action.strip().lower() for action in file.repair))
        conditions = _checked_conditions(Rule(name, file), others)
        return Rule(name, file, conditions, tuple(paths), written, _check_actions(file, actions))
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"{where}: {error}") from None


def _checked_conditions(rule: Rule, other_rules: Iterable[str]) -> tuple[Condition, ...]:
    file, facts = rule.file, FACTS[rule.file.subject]
    for name in rule.fact_names:
        if name not in facts:
            raise ValueError(unknown_name(f"{file.subject} fact", name, facts))
    for name in file.yields_to:
        if name not in other_rules:
            raise ValueError(f"yields_to: {unknown_name('rule', name, other_rules)}")
    kinds = {"since": "time", "worked_at": "time", "caused_by": "list", "cores": "number"}
    for key, kind in kinds.items():
        if (name := getattr(file, key)) and rule.fact(name).kind != kind:
            raise ValueError(f"{key} takes a {kind}, and {name} is a {rule.fact(name).kind}")
    return tuple(
        condition
        for name, written in file.when.items()
        for condition in parse_conditions(facts[name], written)
    )


def _check_actions(file: RuleFile, actions: Mapping[str, NamedAction]) -> bool:
    """Returns whether one of them does more than write a comment."""
    for name in file.repair:
        if name not in actions:
            raise ValueError(f"repair: {unknown_name('action', name, actions)}")
        if actions[name].subject != file.subject:
            raise ValueError(f"repair: only {actions[name].subject}s can be given '{name}'")
    if (file.dead_wood or file.release_if_vouched) and file.subject != "job":
        raise ValueError("dead_wood and release_if_vouched are only for rules about jobs")
    if file.delete_after is not None and (not file.dead_wood or file.severity == "note"):
        raise ValueError("delete_after needs dead_wood = true, in a rule that is no note")
    if file.delete_after is not None and file.delete_after < _SHORTEST_WARNING:
        raise ValueError("delete_after must be at least 1d, so that the owner has time to act")
    repairs = any(actions[name].is_attempt for name in file.repair)
    if repairs and file.severity == "note":
        raise ValueError("a note cannot repair; set severity to warning")
    if repairs and not file.after:
        raise ValueError("a rule that repairs needs `after`: how long the fault must have lasted")
    return repairs
