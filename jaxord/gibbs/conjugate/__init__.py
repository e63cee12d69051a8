"""Albert and Chib's data-augmentation sampler, and its conjugate steps."""
