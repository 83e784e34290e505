def discounted(cents: int, percent: int) -> int:
    return cents * percent // 100
