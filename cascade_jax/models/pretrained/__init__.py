"""The packaged model, which needs no history, and adapts to the cascades that it is shown.

A small network reads a cascade's growth curve so far (`curves`). It gives an estimate for an
unknown domain, and a *basis*: the directions in which domains differ from that estimate. What other
cascades went on to do (`evidence`) then gives the weights of the basis by Bayesian linear
regression, in closed form. The network is trained through that regression (`training`), on
simulated domains alone.
"""
