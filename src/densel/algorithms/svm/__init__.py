"""An RBF SVM solver with warm starts, and a grid search that uses it."""
