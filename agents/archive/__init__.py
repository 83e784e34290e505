"""The SQL database, and its archive of ended jobs. It imports only `shared`."""
