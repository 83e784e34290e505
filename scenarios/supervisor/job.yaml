goal: >-
  From tickets.csv, find the mean hours to close a ticket for each team, and for each priority.
  Save both in briefing.md.
budget: {tokens: 60000}
