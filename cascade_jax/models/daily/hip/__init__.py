"""The Hawkes intensity process (HIP) of Rizoiu et al. (2017)."""
