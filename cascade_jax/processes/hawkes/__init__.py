"""Marked Hawkes processes, HawkesN, and the SIR epidemic that HawkesN equals.

A batch of cascades is `histories.Histories`, and their parameters are `process.Processes`.
`intensity`, `growth` and `simulation` compute with given parameters. `fitting` finds them: it runs
`newton` on the `objective`, whose sums over events come from `expansion`. The Python interface for
one cascade is `single`, `single_fit` and `sir`, and `given` checks their arguments.
"""
