"""The linear fit of a vector field to derivatives."""
