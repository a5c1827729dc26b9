"""Each module here registers its rows with `@row`, and is found without being listed.

A row imports its peers inside its function, so that running one row loads only what that needs.
"""
