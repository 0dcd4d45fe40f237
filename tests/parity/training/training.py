"""Trains models by their libraries' own recipes, and serves what each leaves on disk as it lies."""

import sys

import head_recipes
import tabular_recipes
import trainer_recipes
from tasks.task_checks import Check, run

CHECKS: dict[str, Check] = {
    **tabular_recipes.CHECKS,
    **trainer_recipes.CHECKS,
    **head_recipes.CHECKS,
}

if __name__ == "__main__":
    sys.exit(run("--training", __doc__, CHECKS))
