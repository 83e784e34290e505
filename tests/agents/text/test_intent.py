import pytest

from pentabus.agents.text import intent


@pytest.mark.parametrize(
    ("goal", "creates", "changes"),
    [
        ("Count the rows and save the figure.", True, False),
        ("Could you add a line for Friday?", False, True),
        ("What did we add in March?", False, False),
        ("How much sugar goes into the cake in cake.txt?", False, False),
        ("Tell me what is written in notes.txt.", False, False),
        ("Summarise sales.csv into report.md", True, False),
        ("Add up the hours.", False, False),
        ("Start a Makefile with one rule", True, False),
        ("How much did the store make?", False, False),
    ],
)
def test_a_verb_counts_only_where_it_gives_an_order(goal, creates, changes):
    assert (intent.creates(goal, False), intent.changes(goal, False)) == (creates, changes)


def test_in_another_language_a_missing_file_is_to_be_written_unless_the_goal_asks():
    assert intent.creates("Schreibe die Summe in summe.txt", names_a_missing_file=True)
    assert not intent.creates("Was steht in summe.txt?", names_a_missing_file=True)
