"""The models of Mishra et al.: point processes, feature-driven forests, and their hybrid."""
