"""WorkBench's email."""

from benchmarks.accuracy.outcomes.case import Row
from benchmarks.accuracy.outcomes.sets.workbench.office import (
    MOST_FOUND,
    Office,
    within,
)
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool

_NOW = "2023-11-30 00:00:00"
_ADDRESS = "sender/recipient"


def tools(office: Office) -> list[Tool]:
    @tool(read_only=True)
    def search_emails(
        query: str = "", date_min: str | None = None, date_max: str | None = None
    ) -> list[Row]:
        """Find the newest 5 emails by words of subject, body or address. Dates are YYYY-MM-DD."""
        found = [
            dict(mail)
            for mail in office.tables["email"]
            if within(mail["sent_datetime"][:10], date_min and date_min[:10], date_max)
            and all(
                word in f"{mail['subject']} {mail['body']} {mail[_ADDRESS]}".lower()
                for word in query.lower().split()
            )
        ]
        return sorted(found, key=lambda mail: mail["sent_datetime"], reverse=True)[:MOST_FOUND]

    @tool(read_only=True)
    def get_email_information_by_id(email_id: str, field: str) -> Row | str:
        """Get one field of an email."""
        return office.get("email", email_id, field)

    @tool
    def send_email(recipient: str, subject: str, body: str) -> str:
        """Send an email to an address."""
        if "@" not in recipient or "." not in recipient:
            return "The recipient is not an email address."
        if not (subject and body):
            return "An argument is empty."
        cells = {"inbox/outbox": "outbox", _ADDRESS: recipient, "sent_datetime": _NOW}
        office.add("email", **cells, subject=subject, body=body)
        return "The email was sent."

    @tool
    def forward_email(email_id: str, recipient: str) -> str:
        """Forward an email to an address."""
        if mail := office.find("email", email_id):
            return send_email(recipient, f"FW: {mail['subject']}", mail["body"])
        return "No email has that id."

    @tool
    def reply_email(email_id: str, body: str) -> str:
        """Reply to an email."""
        if mail := office.find("email", email_id):
            return send_email(mail[_ADDRESS], mail["subject"], body)
        return "No email has that id."

    @tool
    def delete_email(email_id: str) -> str:
        """Delete an email."""
        return office.delete("email", email_id)

    return [
        search_emails,
        get_email_information_by_id,
        send_email,
        forward_email,
        reply_email,
        delete_email,
    ]
