"""The SQL database, with ended jobs and their spending. It imports only `shared` and `text`."""
