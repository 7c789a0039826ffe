"""The *twin*: the paper's model in PyTorch and PyG, against which the JAX model is checked.

`twin` and `training` are also the tuned peer of the speed benchmark. `convert` moves weights each
way, and `compare` and `full_runs` measure the differences. No other package imports torch.
"""
