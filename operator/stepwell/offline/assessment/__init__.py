"""`stepwell assess`: from any cluster's objects to figures, their assumptions and a page."""
