"""Marked Hawkes processes, HawkesN, and the SIR epidemic that it equals."""
