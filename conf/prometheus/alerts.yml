groups:
  - name: milterd
    rules:
      - alert: MilterdDown
        expr: up{job="milterd"} == 0 or absent(up{job="milterd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: milterd does not answer, so mail passes unscored or waits in the queue. Run milterd doctor.

      - alert: MilterdStoreUnreadable
        expr: milterd_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store does not open, so all mail passes unscored. Run milterd doctor.

      # One odd message stays in the window for 10 minutes, so it takes several to fire this or the next.
      - alert: MilterdMailUnscored
        expr: |
          sum by (job, instance, reason) (
            increase(milterd_unscored_total{reason!~"authenticated|opted_out"}[10m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Mail keeps passing unscored (reason: {{ $labels.reason }}). The log has the cause."

      - alert: MilterdMailDeferred
        expr: sum by (job, instance) (increase(milterd_deferred_total[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The content filter keeps deferring mail. Check its next hop with milterd doctor.

      - alert: MilterdHubLagging
        expr: milterd_hub_lag_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: No word from the hub for 5 minutes, so mail is scored with older models. Run milterd doctor.

      - alert: MilterdNightlyStale
        expr: time() - (milterd_nightly_last_run_timestamp_seconds > 0) > 36 * 3600
        labels: {severity: warning}
        annotations:
          summary: The nightly job has not finished for 36 hours. See journalctl -u milterd-nightly.

      # A host that only scores has no nightly run of its own, so "never" is judged for the whole site.
      - alert: MilterdNightlyNeverRan
        expr: max by (job) (milterd_nightly_last_run_timestamp_seconds) == 0
        for: 36h
        labels: {severity: warning}
        annotations:
          summary: The nightly job has never finished, so nobody's mail is learned. Run milterd doctor.

      - alert: MilterdNightlyFailures
        expr: milterd_nightly_failures > 0
        labels: {severity: warning}
        annotations:
          summary: The nightly job could not read some mailboxes. See journalctl -u milterd-nightly.

      - record: job:milterd_scored:increase3h
        expr: sum by (job) (increase(milterd_messages_total{verdict!="unscored"}[3h]))

      - record: job:milterd_spam:ratio3h
        expr: |
          sum by (job) (increase(milterd_messages_total{verdict="spam"}[3h]))
            / (job:milterd_scored:increase3h >= 100)

      # Spam's share is high at night and at weekends, so the baseline is the same hours of last week.
      - alert: MilterdSpamShareJumped
        expr: abs(job:milterd_spam:ratio3h - job:milterd_spam:ratio3h offset 1w) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Spam's share of mail is over 25 points from last week's. If the model is at fault, run milterd rollback.

      - alert: MilterdCorrectionsJumped
        expr: |
          (sum by (job, to) (increase(milterd_corrections_total[1d])) > 20)
            > 3 * sum by (job, to) (increase(milterd_corrections_total[1w] offset 1d)) / 7
          and on (job) milterd_store_up offset 8d
        labels: {severity: warning}
        annotations:
          summary: Users corrected three times as much mail to {{ $labels.to }} as on a day last week. See milterd report.

      # With a hub, every host that reads its history reports the whole site's figures: hence max.
      - alert: MilterdWantedMailFlagged
        expr: |
          (max by (job) (milterd_week_rescued_messages) >= 10)
            / max by (job) (milterd_week_wanted_messages) > 0.005
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Users rescued over 0.5% of this week's wanted mail from Junk. The console shows whose and why.

      - alert: MilterdSpamMissed
        expr: |
          (max by (job) (milterd_week_missed_messages) >= 50)
            / max by (job) (milterd_week_spam_messages) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Users junked over 10% of this week's spam by hand. The console shows whose and why.

      - alert: MilterdHistoryDropped
        expr: sum by (job, instance) (increase(milterd_history_dropped_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Verdicts keep missing the history. Mail is not affected. The log has the cause.

      # A backup or a compaction needs room for a second copy.
      - alert: MilterdDiskLow
        expr: |
          milterd_disk_free_bytes < 0.05 * milterd_disk_size_bytes
            or milterd_disk_free_bytes < milterd_store_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The store's disk is nearly full. When it is full, learning stops and scoring goes on.
