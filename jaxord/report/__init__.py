"""A model or a fit as text, as HTML and for ArviZ."""
