"""Writes monitoring/dashboard.json: `make dashboard`."""

import json
import re
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FILE = Path(__file__).parent.parent / "monitoring/dashboard.json"
PROMETHEUS = model.DataSourceRef("prometheus", "${datasource}")
UNKNOWN = model.SpecialValueMap(
    model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult("unknown", "red")
    )
)

# These look back a day, so that a daemon which has died stays in sight.
POLL_AGE = "(time() - max_over_time(torquewatch_last_poll_timestamp_seconds[1d]))"
STALE_AGE = f"max({POLL_AGE} > 2 * last_over_time(torquewatch_poll_delay_seconds[1d]) + 300)"


def query(expression, legend=""):
    """Limits each metric in the expression to the chosen head node."""

    def limited(match):
        return f'{match[1]}{{instance=~"$instance"{"," if match[2] else "}"}'

    expression = re.sub(r"(torquewatch_\w+)(\{)?", limited, expression)
    return prometheus.Dataquery().expr(expression).legend_format(legend)


def panel(kind, title, queries, about):
    targets = [one.ref_id(letter) for letter, one in zip("ABCD", queries, strict=False)]
    return kind.Panel().title(title).description(about).datasource(PROMETHEUS).targets(targets)


def colors(usual, from_one=None):
    steps = [model.Threshold(None, usual), *([model.Threshold(1, from_one)] if from_one else [])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def number(title, *queries, about="", unit="none", usual="green", from_one=None, words=()):
    """One value. `words` stand for 0, 1 and so on."""
    named = {str(value): model.ValueMappingResult(word) for value, word in enumerate(words)}
    return (
        panel(stat, title, [one.instant() for one in queries], about)
        .span(4)
        .height(4)
        .unit(unit)
        .no_value("unknown")
        .mappings([UNKNOWN, *([model.ValueMap(named)] if named else [])])
        .thresholds(colors(usual, from_one))
        .color_mode(style.BigValueColorMode.VALUE)
        .graph_mode(style.BigValueGraphMode.NONE)
        .text_mode(style.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
    )


def total(title, expression, about, unit="none"):
    return number(title, query(expression), about=about, unit=unit, usual="text").span(6)


def graph(title, *queries, about="", unit="none", stacked=False):
    stacking = style.StackingMode.NORMAL if stacked else style.StackingMode.NONE
    return (
        panel(timeseries, title, [one.range() for one in queries], about)
        .span(8)
        .height(8)
        .unit(unit)
        .min(0)
        .line_interpolation(style.LineInterpolation.STEP_AFTER)
        .fill_opacity(15)
        .stacking(common.StackingConfig().mode(stacking))
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(style.TooltipDisplayMode.MULTI)
            .sort(style.SortOrder.DESCENDING)
        )
    )


def summed(label, metric):
    return query(f"sum by ({label}) ({metric})", f"{{{{{label}}}}}")


def current_faults():
    columns = {
        "severity": "Severity",
        "rule": "Rule",
        "node": "Node",
        "queue": "Queue",
        "for_person": "Needs a person",
        "instance": "Head node",
    }
    due = query(f"sum by ({', '.join(columns)}) (torquewatch_due_findings)")
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*columns, "Value"])},
        "renameByName": {**columns, "Value": "Findings"},
    }
    critical = model.ValueMap({"critical": model.ValueMappingResult(color="red")})
    about = "Findings that are due. `torquewatch report` lists the jobs, and says what to do."
    return (
        panel(table, "Current faults", [due.instant().format(PromQueryFormat.TABLE)], about)
        .span(24)
        .height(7)
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name("Severity")])
        .thresholds(colors("text"))
        .override_by_name(
            "Severity",
            [
                model.DynamicConfigValue("mappings", [critical]),
                model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"}),
            ],
        )
    )


def last_poll():
    """A threshold is one fixed number, but what is stale depends on the time between polls."""
    red = model.FieldColor(model.FieldColorModeId.FIXED, "red")
    return number(
        "Last poll",
        query(f"max({POLL_AGE}) unless {STALE_AGE}", "fresh"),
        query(STALE_AGE, "stale"),
        about="The time since the last poll, on the head node where that is longest. "
        "Red after twice the time between polls plus five minutes, as for TorquewatchAbsent.",
        unit="s",
    ).override_by_query("B", [model.DynamicConfigValue("color", red)])


def is_anything_wrong():
    yield number(
        "Stuck jobs",
        query("sum(torquewatch_stuck_jobs)"),
        about="Shows unknown while a rule cannot read the data that it needs.",
        from_one="orange",
    )
    yield number(
        "Waiting for a person",
        query("sum(torquewatch_waiting_for_person)"),
        about="Findings that torquewatch will not repair. `torquewatch status` lists them.",
        from_one="red",
    )
    yield number(
        "Stuck longest",
        query("max(torquewatch_oldest_stuck_seconds)"),
        about="The age of the oldest finding.",
        unit="s",
        from_one="orange",
    )
    yield number(
        "Nodes down",
        query(
            'sum(torquewatch_nodes{state="down"}) '
            'unless on () torquewatch_source_up{source="nodes"} == 0'
        ),
        about="Drained nodes are not counted. Shows unknown while the nodes cannot be read.",
        from_one="red",
    )
    yield number(
        "Sources unreadable",
        query("sum(1 - torquewatch_source_up)"),
        about="How many sources (such as jobs, nodes or the scheduler) the last poll could not "
        "read. While this is above 0, the other numbers may be too low.",
        from_one="red",
    )
    yield last_poll()
    yield current_faults()


def what_is_wrong():
    yield graph("Stuck jobs by rule", summed("rule", "torquewatch_stuck_jobs"), stacked=True)
    yield graph(
        "Faults of nodes and the scheduler", summed("rule", "torquewatch_faults"), stacked=True
    )
    yield graph(
        "Cores idle or blocked",
        summed("rule", "torquewatch_cores_lost"),
        about="A core can count twice: once for a down node, and once for the job on that node.",
    )
    yield graph(
        "Stuck jobs by decision",
        summed("decision", "torquewatch_stuck_jobs"),
        about="repair: the repair is due now. wait: the repair is not due yet. "
        "tell: a person must decide what to do.",
        stacked=True,
    )
    yield graph("Jobs by state", summed("state", "torquewatch_jobs"), stacked=True)
    yield graph(
        "Nodes by state",
        summed("state", "torquewatch_nodes"),
        about="While the nodes cannot be read, the last numbers stay.",
        stacked=True,
    )


def mean_time_to_repair(period):
    return (
        f"sum(increase(torquewatch_time_to_repair_seconds_sum[{period}])) "
        f"/ sum(increase(torquewatch_time_to_repair_seconds_count[{period}]))"
    )


def what_was_done():
    over_the_range = "Over the dashboard's time range, as Prometheus estimates it."
    yield total(
        "Jobs repaired",
        "round(sum(increase(torquewatch_jobs_repaired_total[$__range])))",
        over_the_range,
    )
    yield total(
        "Actions that worked",
        'round(sum(increase(torquewatch_repairs_total{outcome="worked"}[$__range])))',
        f"{over_the_range} One job can take several, such as a hold and its lifting.",
    )
    yield total(
        "Actions that failed",
        'round(sum(increase(torquewatch_repairs_total{outcome="failed"}[$__range])))',
        over_the_range,
    )
    no_repairs = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NA_N, model.ValueMappingResult("no repairs")
    )
    yield total(
        "Mean time to repair", mean_time_to_repair("$__range"), over_the_range, "s"
    ).mappings([model.SpecialValueMap(no_repairs), UNKNOWN])
    yield graph(
        "Jobs repaired in the last hour",
        summed("rule", "increase(torquewatch_jobs_repaired_total[1h])"),
        stacked=True,
    ).span(6)
    yield graph(
        "Actions in the last hour",
        summed("action", 'increase(torquewatch_repairs_total{outcome="worked"}[1h])'),
        query('sum(increase(torquewatch_repairs_total{outcome="failed"}[1h]))', "failed"),
    ).span(6)
    yield graph(
        "Time to repair",
        query(mean_time_to_repair("6h"), "mean"),
        about="From when a job got stuck until it was repaired, as a mean over six hours.",
        unit="s",
    ).span(6)
    yield graph(
        "Hourly budget left",
        query(
            "min by (word) (torquewatch_budget_remaining / torquewatch_budget_limit)", "{{word}}"
        ),
        unit="percentunit",
    ).span(6)


def is_the_watchdog_well():
    yield number(
        "Repairs",
        query("max(torquewatch_paused)"),
        about="Whether a person has paused repairs.",
        from_one="orange",
        words=("not paused", "paused"),
    )
    yield number(
        "Journal",
        query("1 - min(torquewatch_journal_up)"),
        about="While the journal is unusable, torquewatch repairs nothing.",
        from_one="red",
        words=("working", "unusable"),
    )
    yield number("Stopped rules", query("sum(torquewatch_rule_stopped)"), from_one="red")
    allowed = query("max by (word) (torquewatch_allowed)", "{{word}}")
    yield (
        number("Allowed", allowed, from_one="blue", words=("no", "yes"))
        .span(12)
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    )
    yield graph(
        "Time to read each source",
        query("max by (source) (torquewatch_source_duration_seconds)", "{{source}}"),
        unit="s",
        stacked=True,
    )
    yield graph(
        "Time between polls",
        query("max(torquewatch_poll_delay_seconds)", "now"),
        query("max(torquewatch_poll_interval_seconds)", "configured"),
        about="When pbs_server is slow, torquewatch waits longer than poll_interval between polls.",
        unit="s",
    )
    yield graph(
        "Memory", query("max(torquewatch_process_resident_memory_bytes)", "resident"), unit="bytes"
    )


ROWS = {
    "Is anything wrong?": is_anything_wrong,
    "What is wrong?": what_is_wrong,
    "What was done?": what_was_done,
    "Is the watchdog well?": is_the_watchdog_well,
}


def generated():
    board = (
        dashboard.Dashboard("torquewatch")
        .uid("torquewatch")
        .tags(["torque"])
        .refresh("1m")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource")
            .id("datasource")
            .label("Prometheus")
            .type("prometheus")
        )
        .with_variable(
            dashboard.QueryVariable("instance")
            .id("instance")
            .label("Head node")
            .datasource(PROMETHEUS)
            .query("label_values(torquewatch_build_info, instance)")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .include_all(True)
            .all_value(".*")
            .current(model.VariableOption(text="All", value="$__all"))
        )
    )
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for one in panels():
            board.with_panel(one)
    built = board.build()
    for place, one in enumerate(built.panels, 1):
        one.id_val = place
    return json.dumps(built, cls=JSONEncoder, indent=2) + "\n"


if __name__ == "__main__":
    FILE.write_text(generated())
