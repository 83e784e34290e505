"""The SQL database, and its archive of ended jobs and their spending. It imports only `shared`."""
