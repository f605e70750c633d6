transport_credit = files(
  'lane_budget.cc',
  'outbox_lane.cc',
  'shared_budget.cc',
)
