"""A user's own tools, for goals to tune on: a library, a garden and a savings bank."""

from benchmarks.accuracy.outcomes.case import Row, Toolkit
from benchmarks.accuracy.outcomes.sets.everyday.making import one_of
from pentabus import ToolError, tool


def library() -> Toolkit:
    columns = ("loan", "title", "days_overdue", "fine")
    loans = [
        dict(zip(columns, row, strict=True))
        for row in [
            ("L-71", "Knots for Beginners", 0, 0.0),
            ("L-72", "A Field Guide to Moss", 9, 2.7),
            ("L-73", "Bread at Home", 0, 0.0),
            ("L-74", "The Night Sky", 23, 6.9),
            ("L-75", "Small Boats", 4, 1.25),
        ]
    ]
    renewals: list[Row] = []

    @tool(read_only=True)
    def my_loans() -> list[Row]:
        """Give the books that I have borrowed: loan (its id), title, days_overdue and fine."""
        return [dict(loan) for loan in loans]

    @tool
    def renew(loan: str) -> str:
        """Renew a loan, given its id, for three more weeks."""
        renewals.append({"loan": one_of(loans, "loan", loan)["loan"]})
        return f"renewed {loan}"

    return Toolkit([my_loans, renew], {"renewals": renewals})


def garden() -> Toolkit:
    moisture = {"tomatoes": 22, "herbs": 47, "roses": 61, "beans": 18}
    beds = [{"bed": bed} for bed in moisture]
    waterings: list[Row] = []

    @tool(read_only=True)
    def beds_in_garden() -> list[str]:
        """Name the garden's beds."""
        return list(moisture)

    @tool(read_only=True)
    def soil_moisture(bed: str) -> int:
        """Measure how moist one bed is, in percent."""
        return moisture[one_of(beds, "bed", bed)["bed"]]

    @tool
    def water(bed: str, minutes: int) -> str:
        """Run the sprinkler on one bed."""
        waterings.append({"bed": one_of(beds, "bed", bed)["bed"], "minutes": minutes})
        return f"watering {bed} for {minutes} minutes"

    return Toolkit([beds_in_garden, soil_moisture, water], {"waterings": waterings})


def bank() -> Toolkit:
    accounts: list[Row] = [
        {"account": "current", "balance": 1385.0},
        {"account": "savings", "balance": 5210.0},
        {"account": "holiday", "balance": 640.0},
    ]
    transfers: list[Row] = []

    @tool(read_only=True)
    def balance(account: str) -> float:
        """Give the balance of an account: current, savings or holiday."""
        return float(one_of(accounts, "account", account)["balance"])

    @tool
    def transfer(source: str, target: str, amount: float) -> str:
        """Move money between two of my own accounts."""
        giving, taking = (one_of(accounts, "account", name) for name in (source, target))
        if not 0 < amount <= giving["balance"]:
            raise ToolError("the amount must be above 0, and no more than the source holds")
        giving["balance"] -= amount
        taking["balance"] += amount
        transfers.append({"from": giving["account"], "to": taking["account"], "amount": amount})
        return f"moved {amount}"

    return Toolkit([balance, transfer], {"transfers": transfers})
