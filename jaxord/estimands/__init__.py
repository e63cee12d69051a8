"""What a fit is asked for: parameters, predictions, contrasts, derived values and simulations."""
