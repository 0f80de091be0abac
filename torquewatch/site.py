"""A site's config and rules, loaded together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from torquewatch.diagnosis.rules import Rule, read_rules
from torquewatch.plan.actions import FOR_RULES
from torquewatch.settings.config import (
    DEFAULT_PATH,
    WORDS,
    Budgets,
    Config,
    Word,
    load_config,
    site_rules_folder,
)
from torquewatch.settings.permissions import refuse_unsafe_files

_UNLIMITED = 10**9


@dataclass(frozen=True)
class Site:
    config: Config
    rules: Mapping[str, Rule]
    path: Path | None = None  # as given on the command line

    def refuse_unsafe_files(self) -> None:
        rule_files = [path for rule in self.rules.values() for path in rule.paths]
        folder = site_rules_folder(self.path)
        refuse_unsafe_files(self.config, [self.path or DEFAULT_PATH, folder, *rule_files])

    def for_one_run(self, words: Iterable[Word], past_budgets: bool) -> "Site":
        """With more allowed. A config file would need confirm_off for requeue; here the person
        who runs it is asked for that proof."""
        allow, budgets = (*self.config.allow, *words), self.config.budgets
        if past_budgets:  # a budget of 0 switches its word off, and goes on doing so
            budgets = Budgets(**{w: _UNLIMITED if self.config.budget(w) else 0 for w in WORDS})
        config = structs.replace(self.config, allow=tuple(dict.fromkeys(allow)), budgets=budgets)
        return replace(self, config=config)


def load_rules(site_folder: Path | None) -> dict[str, Rule]:
    return read_rules(site_folder, FOR_RULES)


def load_site(path: Path | None) -> Site:
    return Site(load_config(path), load_rules(site_rules_folder(path)), path)
