"""What transformers' Trainer leaves on disk."""

from tasks.task_checks import Check

CHECKS: dict[str, Check] = {}
