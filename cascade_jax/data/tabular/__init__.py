"""From the bytes of a table, as people save it, to typed columns."""
