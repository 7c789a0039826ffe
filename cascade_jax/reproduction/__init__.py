"""The experiments of Shang et al. (2021), rerun on any cascades.

A `plan` lists the training runs, and `runs` makes those that are not finished. `results`, `claims`
and `projection` turn their outcomes into tables, which `figures` and `report` show beside the
`published` values. `study.reproduce` does all that in order.
"""
