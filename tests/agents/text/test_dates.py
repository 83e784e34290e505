from datetime import date

import pytest

from pentabus.agents.text.dates import calendar_for

TODAY = date(2025, 1, 1)
OPENING = "Dates: today is Wednesday, 2025-01-01"


@pytest.mark.parametrize(
    ("goal", "meaning"),
    [
        ("Move it to tomorrow", "tomorrow is 2025-01-02"),
        ("Sales Yesterday?", "Yesterday is 2024-12-31"),
        ("Orders last week", "last week is 2024-12-23 to 2024-12-29"),
        ("Orders this week", "this week is 2024-12-30 to 2025-01-05"),
        ("Orders last month", "last month is 2024-12-01 to 2024-12-31"),
        ("Bookings next month", "next month is 2025-02-01 to 2025-02-28"),
        ("Orders last year", "last year is 2024-01-01 to 2024-12-31"),
        ("Visits in the past 2 weeks", "the past 2 weeks is 2024-12-18 to 2025-01-01"),
        ("Due in the next 3 days", "the next 3 days is 2025-01-01 to 2025-01-04"),
        ("Book a room on Friday", "Friday is 2025-01-03"),
        ("Book a room next Friday", "next Friday is 2025-01-10"),
        ("Who called last Wednesday?", "last Wednesday is 2024-12-25"),
        ("Who was in on Monday?", "Monday is 2024-12-30"),
        ("Mail since December 20th", "December 20th is 2024-12-20"),
        ("Book the 3rd of February", "3rd of February is 2025-02-03"),
    ],
)
def test_dates_in_words_are_worked_out(goal, meaning):
    assert calendar_for(goal, "", TODAY, single_days=True).describe() == f"{OPENING}; {meaning}."


def test_a_word_that_needs_the_date_gets_only_that():
    assert calendar_for("Which invoices are overdue?", "", TODAY, True).describe() == f"{OPENING}."


@pytest.mark.parametrize(
    "goal",
    [
        "How many orders are there?",
        "Sales in the last month of 2023",
        "Run it every Monday",
        "Book 7 May 2031",
        "Book February 30",
        "Today is 3 March 2020. What is due tomorrow?",
        "Today is 2020-13-45. What is due tomorrow?",
        "Today is 9999-12-31. What is due tomorrow?",
    ],
)
def test_nothing_is_said_where_it_could_be_wrong(goal):
    assert calendar_for(goal, "", TODAY, single_days=True).describe() == ""


def test_a_date_stated_as_todays_wins():
    said = calendar_for(
        "What is due tomorrow?", "Today is Friday, 2020-02-28.", TODAY, True
    ).describe()
    assert said == "Dates: tomorrow is 2020-02-29."


def test_a_weekday_in_a_table_may_be_of_any_week():
    assert (
        calendar_for("Sales on Friday, and on 7 May", "", TODAY, single_days=False).describe() == ""
    )
