"""Calls brine.export as its users do, serves each folder, and compares the answers to raw inputs
with those of the user's own objects."""

import sys

import model_cases
import preprocessing_cases
import refusal_cases
from tasks.task_checks import run

CHECKS = model_cases.CHECKS | preprocessing_cases.CHECKS | refusal_cases.CHECKS

if __name__ == "__main__":
    sys.exit(run("--helper", __doc__, CHECKS))
