"""Working on more rows than fit in memory, a *partition* of the cascades at a time.

`engine` runs tasks in threads or on a Dask cluster, `scratch` holds what passes between them, and
`whole` lets code that sees one partition decide as it would on all. docs/large-data.md has more.
"""
