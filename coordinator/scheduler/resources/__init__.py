"""What nodes compete for: locks, budgets, variables and workers. As pure as the scheduler."""
