"""From the bytes of a table, as people save it, to typed columns. Nothing here knows of cascades.

`tables.read_table` finds the wanted columns of a file or a DataFrame, and returns each as a
`sources.Column`, which can name the file and line of any value. `ids`, `numbers` and `times` then
parse one column each. They judge a spelling by the whole column, and refuse it if it can be read
in two ways.
"""
