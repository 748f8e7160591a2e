# Example Prometheus alert rules. They expect every member to be scraped under job="keelmq".
groups:
  - name: keelmq
    rules:
      - alert: KeelmqNodeDown
        expr: up{job="keelmq"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: KeelmqNoLeader
        expr: sum by (cluster, node_id) (keelmq_is_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node_id }} has no leader: start the members that are down."}
      - alert: KeelmqFrequentElections
        expr: max by (cluster, node_id) (increase(keelmq_elections_total[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node_id }} keeps changing its leader: check the network, the CPU and --leader-idle."}
      - alert: KeelmqMemberUnreachable
        expr: keelmq_member_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The leader of {{ $labels.node_id }} cannot reach {{ $labels.member }}."}
      - alert: KeelmqMemberBehind
        expr: keelmq_replication_lag_entries > 1000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.member }} of {{ $labels.node_id }} lacks {{ $value }} entries."}
      - alert: KeelmqSlowDisk
        expr: histogram_quantile(0.99, rate(keelmq_fsync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "One in a hundred fsyncs on {{ $labels.instance }} takes over 100 ms."}
      - alert: KeelmqDiskFilling
        expr: keelmq_disk_free_bytes < 2 * 1024 ^ 3 or predict_linear(keelmq_disk_free_bytes[1h], 6 * 3600) < 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is running out of disk, and sends will be refused."}
      - alert: KeelmqDiskFull
        expr: keelmq_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A full disk makes {{ $labels.instance }} refuse sends or fall behind: keelmq status names it."}
      - alert: KeelmqClockSkew
        expr: abs(keelmq_clock_skew_seconds) > 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} away from its group's."}
      - alert: KeelmqDamagedFiles
        expr: keelmq_damaged_files > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has damage that no peer has mended."}
      - alert: KeelmqRepairs
        expr: increase(keelmq_repairs_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has repaired a file: its disk may be failing."}
      - alert: KeelmqConsumerBehind
        expr: max by (cluster, consumer_group, topic) (rocketmq_consumer_lag_latency_milliseconds) > 10 * 60 * 1000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.consumer_group }} is over 10 minutes behind in {{ $labels.topic }}."}
      - alert: KeelmqConsumerMissedMessages
        # The last term catches a counter that is above zero when it first appears.
        expr: >
          keelmq_consumer_expired_messages > 0
          or increase(keelmq_consumer_missed_messages_total[15m]) > 0
          or (keelmq_consumer_missed_messages_total > 0 unless keelmq_consumer_missed_messages_total offset 15m)
        labels: {severity: critical}
        annotations: {summary: "Messages of {{ $labels.topic }} expired before {{ $labels.consumer_group }} read them."}
      - alert: KeelmqSubscriptionConflict
        expr: max by (cluster, consumer_group) (keelmq_subscription_conflict) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Members of {{ $labels.consumer_group }} subscribe differently, so some messages wait until they agree."}
      - alert: KeelmqDuplicateClientID
        expr: max by (cluster, consumer_group) (keelmq_duplicate_client_id) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Two processes in {{ $labels.consumer_group }} use one client ID, and handle each message twice."}
      - alert: KeelmqSwallowedRefusals
        expr: sum by (cluster, instance, request) (increase(keelmq_swallowed_refusals_total{cause="refused"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps refusing {{ $labels.request }} requests: its log names the clients."}
      - alert: KeelmqDeadLetters
        expr: sum by (cluster, consumer_group) (keelmq_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.consumer_group }} has {{ $value }} dead letters."}
      - alert: KeelmqTimersLate
        expr: keelmq_timer_overdue_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Delayed messages on {{ $labels.node_id }} are {{ $value }} s late."}
      - alert: KeelmqPendingDamaged
        expr: keelmq_pending_damaged > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} pending messages on {{ $labels.node_id }} cannot be read: see keelmq pending --damaged."}
      - alert: KeelmqTransactionsAbandoned
        expr: increase(keelmq_transactions_abandoned_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node_id }} set transactions aside in TRANS_CHECK_MAX_TIME_TOPIC."}
