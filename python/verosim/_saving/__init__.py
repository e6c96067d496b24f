"""Models, fits and classifiers in files."""
