"""Learning a table from results, and scoring one."""

from autotune.learn.evaluation.scoring import Evaluation, evaluate
from autotune.learn.fitting import Fit, fit
from autotune.learn.options import FitOptions
