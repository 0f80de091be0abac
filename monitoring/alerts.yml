# Each alert has a section of the same name in docs/runbook.md.
# To make `runbook` a web link, set the external label torquewatch_runbook to that page's address.
groups:
  - name: torquewatch
    rules:
      # Each daemon that gives no numbers: it is dead, out of reach, or has not polled yet.
      - record: torquewatch:silent
        expr: >-
          group without () (
            present_over_time(torquewatch_last_poll_timestamp_seconds[1d])
            or up{job="torquewatch"} == 0
          )
          unless torquewatch_last_poll_timestamp_seconds > 0

      # Firing alerts whose end cannot be seen now. Each alert adds its own, so that an outage
      # resolves none. The value is 0, and a summary then leaves out its count.
      - record: torquewatch:held
        expr: >-
          0 * group without (alertstate, severity) (
            ALERTS{alertstate="firing", alertname=~"Torquewatch.+"}
              and on (job, instance) torquewatch:silent
            or ALERTS{alertstate="firing", alertname=~"Torquewatch(Critical|PersonNeeded|SchedulerStalled)"}
              and on (job, instance) torquewatch_source_up{source="jobs"} == 0
            or ALERTS{alertstate="firing", alertname="TorquewatchManyNodesDown"}
              and on (job, instance) torquewatch_source_up{source="nodes"} == 0
          )

      - alert: TorquewatchAbsent
        expr: >-
          torquewatch:silent
          or time() - torquewatch_last_poll_timestamp_seconds
            > 2 * torquewatch_poll_delay_seconds + 300
          or absent(torquewatch_last_poll_timestamp_seconds) unless on () torquewatch:silent
        for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            torquewatch{{ with $labels.instance }} at {{ . }}{{ end }} is not running,
            or has stopped polling
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchabsent'

      - alert: TorquewatchBlind
        expr: >-
          torquewatch_source_up{source!="scheduler"} == 0
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchBlind"}
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "torquewatch cannot read the source {{ $labels.source }}, and may miss stuck jobs"
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchblind'

      - alert: TorquewatchCritical
        expr: >-
          sum without (severity, for_person) (
            torquewatch_due_findings{severity="critical", rule!="scheduler-stalled"} > 0
          )
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchCritical"}
        for: 2m
        labels:
          severity: page
        annotations:
          summary: >-
            {{ $labels.rule }}
            {{- with $labels.node }} on node {{ . }}{{ end }}
            {{- with $labels.queue }} in queue {{ . }}{{ end }} is critical
            {{- if gt $value 1.0 }} ({{ $value }} findings){{ end }}
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchcritical'

      - alert: TorquewatchPersonNeeded
        expr: >-
          sum without (severity, for_person) (
            torquewatch_due_findings{severity="warning", for_person="yes"} > 0
          )
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchPersonNeeded"}
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: >-
            {{ $labels.rule }}
            {{- with $labels.node }} on node {{ . }}{{ end }}
            {{- with $labels.queue }} in queue {{ . }}{{ end }} needs a person
            {{- if gt $value 1.0 }} ({{ $value }} findings){{ end }}
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchpersonneeded'

      - alert: TorquewatchPausedTooLong
        expr: >-
          torquewatch_paused == 1
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchPausedTooLong"}
        for: 12h
        labels:
          severity: ticket
        annotations:
          summary: "torquewatch's repairs have been paused for 12 hours"
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchpausedtoolong'

      - alert: TorquewatchRepairsFailing
        expr: >-
          torquewatch_rule_stopped == 1
          or sum without (action, outcome) (increase(torquewatch_repairs_total{outcome="failed"}[1h])) >= 3
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchRepairsFailing"}
        for: 1m
        labels:
          severity: page
        annotations:
          summary: >-
            torquewatch's repairs keep failing
            {{- with $labels.rule }}, so the rule {{ . }} has stopped{{ end }}
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchrepairsfailing'

      - alert: TorquewatchCannotRepair
        expr: >-
          label_replace(torquewatch_journal_up == 0, "fault", "journal", "", "")
          or label_replace(torquewatch_config_up == 0, "fault", "config", "", "")
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchCannotRepair"}
        for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            torquewatch {{ if eq $labels.fault "journal" }}cannot use its journal
            {{- else }}refused a new config{{ end }}
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchcannotrepair'

      - alert: TorquewatchBudgetSpent
        expr: >-
          torquewatch_budget_remaining <= floor(torquewatch_budget_limit / 10)
          and torquewatch_budget_limit > 0
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchBudgetSpent"}
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "The hourly budget for {{ $labels.word }} is spent, or nearly spent"
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchbudgetspent'

      - alert: TorquewatchManyNodesDown
        expr: >-
          sum without (state) (torquewatch_nodes{state="down"}) >= 3
          and sum without (state) (torquewatch_nodes{state="down"})
            > 0.2 * sum without (state) (torquewatch_nodes > 0)
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchManyNodesDown"}
        for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ or $value "Many" }} nodes are down'
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchmanynodesdown'

      # `> 0` comes before the sum, since one NaN would make the whole sum NaN.
      # A site that lowers the rule to a warning gets TorquewatchPersonNeeded instead.
      - alert: TorquewatchSchedulerStalled
        expr: >-
          sum without (decision) (torquewatch_faults{rule="scheduler-stalled"} > 0)
          unless on (job, instance, rule) torquewatch_due_findings{severity="warning"}
          or ignoring (alertname) torquewatch:held{alertname="TorquewatchSchedulerStalled"}
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "The scheduler does not answer, is paused, or starts no jobs"
          runbook: '{{ or $externalLabels.torquewatch_runbook "docs/runbook.md" }}#torquewatchschedulerstalled'
