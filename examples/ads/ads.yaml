# Counts the views of each campaign's ads in 10 s windows of event time, from Kafka into PostgreSQL.
# docs/kafka.md says how to run it.
name: ads
workers: 2
spouts:
  - id: events
    type: kafka
    parallelism: 2
    with:
      brokers: ["127.0.0.1:9092"]
      topic: ad-events
      format: json
      fields: [campaign, type, time]
    event_time: {field: time, lag: 2s}
bolts:
  - id: views
    type: filter
    parallelism: 2
    inputs: [{from: events, grouping: local-or-shuffle}]
    with: {where: 'type == "view"'}
  - id: windows
    type: window
    parallelism: 2
    inputs: [{from: views, grouping: fields, fields: [campaign]}]
    with: {size: 10s, time: time}
  - id: table
    type: postgres
    inputs: [{from: windows, grouping: fields, fields: [campaign]}]
    with:
      url: {env: ADS_DATABASE}
      table: campaign_views
      columns: {campaign: campaign, window_start: start, views: count}
      key: [campaign, window_start]
