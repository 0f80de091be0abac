"""A site's config and rules, loaded together."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torquewatch.diagnosis.rules import Rule, read_rules
from torquewatch.plan.actions import FOR_RULES
from torquewatch.settings.config import DEFAULT_PATH, Config, load_config, site_rules_folder
from torquewatch.settings.permissions import refuse_unsafe_files


@dataclass(frozen=True)
class Site:
    config: Config
    rules: Mapping[str, Rule]
    path: Path | None = None  # as given on the command line

    def refuse_unsafe_files(self) -> None:
        rule_files = [path for rule in self.rules.values() for path in rule.paths]
        folder = site_rules_folder(self.path)
        refuse_unsafe_files(self.config, [self.path or DEFAULT_PATH, folder, *rule_files])


def load_rules(site_folder: Path | None) -> dict[str, Rule]:
    return read_rules(site_folder, FOR_RULES)


def load_site(path: Path | None) -> Site:
    return Site(load_config(path), load_rules(site_rules_folder(path)), path)
