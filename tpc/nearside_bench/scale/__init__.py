"""Predicts a cluster's time and cost from one measured run. See docs/scale-model.md."""
