"""The jobs that run.py times. Each contender takes a frame and returns numbers to compare."""

from jobs import clustered, designs, penalised, prediction, preparation, regressions, survival

TOPICS = [regressions, survival, clustered, designs, penalised, prediction, preparation]
JOBS = {name: job for topic in TOPICS for name, job in topic.JOBS.items()}
