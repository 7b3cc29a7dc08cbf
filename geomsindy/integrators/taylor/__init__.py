"""Taylor's method, which sections and large ensembles share."""
