# Prometheus alert rules. Replays and conflicts have none: they are retries doing no harm, and a steady rate is normal.
groups:
  - name: retrysafe
    rules:
      - alert: OldUnknownOutcome
        expr: max(retrysafe_oldest_unknown_seconds) > 900
        for: 2m
        labels: { severity: page }
        annotations:
          summary: An outcome has been unknown for 15 minutes, and its retries are blocked. Settle it in the console.

      # It counts only records that have been unknown for over a minute, so a deploy that settles itself stays quiet.
      - alert: UnknownOutcomesPilingUp
        expr: max(retrysafe_lingering_unknown_records - min_over_time(retrysafe_lingering_unknown_records[10m])) > 20
        labels: { severity: page }
        annotations:
          summary: Effects keep ending without an answer, and nothing settles them. Look at the upstream.

      # A code's first alarm creates its series, and `increase` alone would miss that.
      - alert: EffectMayHaveHappenedTwice
        expr: >
          sum(increase(retrysafe_alarms_total{result="LATE_RESULT"}[15m])) > 0
          or sum(retrysafe_alarms_total{result="LATE_RESULT"} unless last_over_time(retrysafe_alarms_total[1h] offset 15m))
        labels: { severity: page }
        annotations:
          summary: An attempt was applied after it had been declared not applied. The log names the operation.

      - alert: RecordsLost
        expr: >
          sum(increase(retrysafe_alarms_total{result="RECORDS_LOST"}[15m])) > 0
          or sum(retrysafe_alarms_total{result="RECORDS_LOST"} unless last_over_time(retrysafe_alarms_total[1h] offset 15m))
        labels: { severity: page }
        annotations:
          summary: The store lost records that could not be restored, so their retries may run again. The log names the period.

      - alert: ReceiptMissing
        expr: >
          sum(increase(retrysafe_alarms_total{result="RECEIPT_MISSING"}[15m])) > 0
          or sum(retrysafe_alarms_total{result="RECEIPT_MISSING"} unless last_over_time(retrysafe_alarms_total[1h] offset 15m))
        labels: { severity: page }
        annotations:
          summary: A request succeeded and left no receipt, so its route's failures now stay unknown. The log names the route.

      # A flow in either state is tried again within five minutes, and counted again, so these fire for as long as it lasts.
      - alert: FlowStuck
        expr: >
          sum by (kind) (increase(retrysafe_flows_total{result="stuck"}[10m])) > 0
          or sum by (kind) (retrysafe_flows_total{result="stuck"} unless last_over_time(retrysafe_flows_total[1h] offset 10m))
        labels: { severity: page }
        annotations:
          summary: A flow's step must be resolved, or its undo cannot succeed. See "retrysafe ops flows --state stuck".

      # A rolling deploy pauses flows for a moment, so this waits for longer than one pause is counted.
      - alert: FlowPaused
        expr: sum by (kind) (increase(retrysafe_flows_total{result="paused"}[10m])) > 0
        for: 15m
        labels: { severity: page }
        annotations:
          summary: A flow's code throws, or does not fit its recorded steps. See "retrysafe ops flows --state paused".

      - alert: StoreDown
        expr: min(retrysafe_store_up) == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: The store does not answer, so protected writes are being refused.

      - alert: OutboxBehind
        expr: max(retrysafe_outbox_lag_seconds) > 300
        labels: { severity: page }
        annotations:
          summary: An event has waited five minutes. Is a relay running, and is its key stuck?

      - alert: KeysReused
        expr: sum by (kind) (rate(retrysafe_operations_total{result="mismatch"}[15m])) > 0.1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: A client sends one key with different requests, or changes its credentials between retries.

      - alert: MessagesParked
        expr: max(retrysafe_inbox_parked_messages) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: An inbox or a gateway has given up on a message. Fix the cause, and replay it in the console.
