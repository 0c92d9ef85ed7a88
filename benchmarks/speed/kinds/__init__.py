"""A file for each kind of data, with a list of `JOBS`. No model was tuned on their inputs."""
