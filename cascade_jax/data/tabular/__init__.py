"""From the bytes of a table, as people save it, to typed columns. Nothing here knows of cascades.

`inputs` lists the files that a user means, and `streams` turns each into text. `tables.read_table`
finds the wanted columns, and has `separated`, `json_records` or `frames` read each as a
`sources.Column`, which can name the file and line of any value. `ids`, `numbers` and `times` then
parse one column each. They judge a spelling by the whole column, and refuse it if it can be read
in two ways.
"""
