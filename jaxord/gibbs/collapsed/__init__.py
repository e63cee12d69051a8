"""The default sampler: Metropolis-within-Gibbs, with the latent values integrated out."""
