"""LightGBM, or a message about the OpenMP library that its wheels need and do not bring."""

from cascade_jax.errors import UserError

try:
    import lightgbm
except OSError as error:
    raise UserError(
        f"LightGBM cannot be loaded ({str(error).partition('\n')[0]}). It needs OpenMP: install "
        "libgomp on Linux (`apt-get install libgomp1`), or libomp on macOS (`brew install libomp`)."
    ) from error

__all__ = ["lightgbm"]
