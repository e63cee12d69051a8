"""What the engines share: standard predictors, coordinates, Newton's method, the posterior and chains."""
