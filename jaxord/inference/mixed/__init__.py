"""Random effects.

Factor f has effects b = L u, where u is standard normal and the "root" L is a Cholesky factor of
their covariance. Working with u keeps everything finite as an SD goes to zero.
"""
