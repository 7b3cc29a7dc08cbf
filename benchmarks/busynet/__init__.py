"""Accuracy studies of BuSyNet."""
