"""What the administrator is told of a fault: as a mail, and as JSON for the notify command."""

import json

from torquewatch.daemon.faults import News
from torquewatch.journal.state import State
from torquewatch.system.text import iso_time, local_time, printable, span

_MOST_FINDINGS = 100


def title(news: News, cluster: str) -> str:
    word = "Ended" if news.status == "ended" else "Critical"
    return f"[{cluster}] {word}: {news.fault.summary}"


def lines(news: News, cluster: str, state: State) -> list[str]:
    fault = news.fault
    since = local_time(state.wall(fault.since))
    if news.status == "ended":
        lasted = span(state.timeline.steady - fault.since)
        return [
            f"A fault on the cluster {cluster} has ended after {lasted}: {news.outcome}.",
            "",
            f"It began at {since}, and was reported as: {fault.summary}",
        ]
    return [
        f"The cluster {cluster} has had a critical fault ({fault.rule}) since {since}:",
        "",
        fault.summary,
        "",
        *([f"What to do: {fault.advice}", ""] if fault.advice else []),
        "`torquewatch report` shows how things stand now. You will be told when the fault ends.",
    ]


def as_json(news: News, cluster: str, state: State) -> str:
    fault, now = news.fault, state.wall(state.timeline.steady)
    subjects = dict.fromkeys(key.partition(" ")[2] for key in fault.findings[:_MOST_FINDINGS])
    fields = {
        "version": 1,
        "id": f"{cluster}/{news.key}/{round(fault.since)}",
        "status": news.status,
        "cluster": cluster,
        "rule": fault.rule,
        "subject": fault.subject,
        "affected": [*subjects],
        "drained": fault.drained,
        "summary": fault.summary,
        "advice": fault.advice,
        "since": iso_time(state.wall(fault.since)),
        "time": iso_time(now),
        "title": printable(title(news, cluster)),
        "text": "\n".join(map(printable, lines(news, cluster, state))),
    }
    return json.dumps(fields) + "\n"
