"""WorkBench's records of customers."""

from benchmarks.accuracy.outcomes.case import Row
from benchmarks.accuracy.outcomes.sets.workbench.office import (
    MOST_FOUND,
    Office,
    containing,
    within,
)
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool

_CHOICES = {
    "status": ["Qualified", "Won", "Lost", "Lead", "Proposal"],
    "product_interest": ["Software", "Hardware", "Services", "Consulting", "Training"],
}


def tools(office: Office) -> list[Tool]:
    @tool(read_only=True)
    def search_customers(
        customer_name: str | None = None,
        customer_email: str | None = None,
        product_interest: str | None = None,
        status: str | None = None,
        assigned_to_email: str | None = None,
        last_contact_date_min: str | None = None,
        last_contact_date_max: str | None = None,
        follow_up_by_min: str | None = None,
        follow_up_by_max: str | None = None,
    ) -> list[Row] | str:
        """Find up to 5 customers in the CRM. Dates are YYYY-MM-DD."""
        texts = {
            "customer_name": customer_name,
            "customer_email": customer_email,
            "product_interest": product_interest,
            "status": status,
            "assigned_to_email": assigned_to_email,
        }
        contact = (last_contact_date_min, last_contact_date_max)
        follow_up = (follow_up_by_min, follow_up_by_max)
        if not any([*texts.values(), *contact, *follow_up]):
            return "Give at least one field to search by."
        return [
            row
            for row in containing(office.tables["customer"], **texts)
            if within(row["last_contact_date"], *contact)
            and within(row["follow_up_by"], *follow_up)
        ][:MOST_FOUND]

    @tool
    def add_customer(
        customer_name: str,
        assigned_to_email: str,
        status: str,
        customer_email: str | None = None,
        customer_phone: str | None = None,
        last_contact_date: str | None = None,
        product_interest: str | None = None,
        notes: str | None = None,
        follow_up_by: str | None = None,
    ) -> str:
        """Add a customer to the CRM. Statuses: Qualified, Won, Lost, Lead, Proposal.
        Products: Software, Hardware, Services, Consulting, Training."""
        if not (customer_name and assigned_to_email and status):
            return "An argument is empty."
        return office.add(
            "customer",
            customer_name=customer_name,
            assigned_to_email=assigned_to_email,
            status=status,
            customer_email=customer_email,
            customer_phone=customer_phone,
            last_contact_date=last_contact_date,
            product_interest=product_interest,
            notes=notes,
            follow_up_by=follow_up_by,
        )

    @tool
    def update_customer(customer_id: str, field: str, new_value: str) -> str:
        """Set one field of a customer, such as status or assigned_to_email."""
        return office.update("customer", customer_id, field, new_value, _CHOICES)

    @tool
    def delete_customer(customer_id: str) -> str:
        """Delete a customer."""
        return office.delete("customer", customer_id)

    return [search_customers, add_customer, update_customer, delete_customer]
