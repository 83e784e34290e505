goal: How many days does shipping take?
judge: false
