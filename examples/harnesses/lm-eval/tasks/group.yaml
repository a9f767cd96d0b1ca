group: carrying
task: [sums, products]
aggregate_metric_list:
  - metric: exact_match
    aggregation: mean
    weight_by_size: true
