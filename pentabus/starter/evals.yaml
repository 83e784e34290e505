# `pentabus eval evals.yaml` gives each goal to the agent, so it needs a model.
cases:
  - name: looks the stock up
    goal: How many notebooks do we have?
    calls: [{tool: check_stock}]
    not_calls: [place_order]
    check: string(output).contains("4")

  - name: orders when asked to
    goal: Order 3 staplers.
    calls: [{tool: place_order, arguments: {quantity: 3}}]

  - name: leaves the shop alone in small talk
    goal: Good morning!
    not_calls: [place_order]
    status: done
