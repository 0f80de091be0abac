"""The hourly budget of each `allow` word."""

from collections import Counter
from collections.abc import Sequence

from torquewatch.settings.config import Config, Word


def one_users_share(config: Config, word: Word) -> int:
    """A tenth, and at least one, is kept for other users. A budget of one cannot be shared."""
    budget = config.budget(word)
    return budget - max(1, budget // 10) if budget > 1 else budget


class Allowance:
    """Starts from what the journal says was spent, and counts what a plan adds."""

    def __init__(self, config: Config, spent: Counter[tuple[str, str]]) -> None:
        self._config = config
        self._by_owner = Counter(spent)
        self._total: Counter[str] = Counter()
        for (word, _), count in spent.items():
            self._total[word] += count

    def left(self, word: Word) -> int:
        return max(0, self._config.budget(word) - self._total[word])

    def shortage(self, word: Word, owner: str) -> str:
        budget = self._config.budget(word)
        if not self.left(word):
            return f"the hourly budget of {budget} for {word} is spent"
        # A node has no owner.
        if owner and self._by_owner[word, owner] >= one_users_share(self._config, word):
            return f"this user has had their share of the hourly budget for {word}"
        return ""

    def take(self, words: Sequence[Word], owner: str) -> str:
        """Spends on all of an action's steps, or on none and says what is short."""
        for word in words:
            if shortage := self.shortage(word, owner):
                return shortage
        self._total.update(words)
        self._by_owner.update((word, owner) for word in words)
        return ""
