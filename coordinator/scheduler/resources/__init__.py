"""What nodes compete for: locks, budgets, variables and workers. It imports no Redis or clock."""
