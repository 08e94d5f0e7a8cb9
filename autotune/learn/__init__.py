"""Learning a table from results, and scoring one."""

from autotune.learn.evaluation.model import Evaluation
from autotune.learn.evaluation.scoring import evaluate
from autotune.learn.fitting import Fit, fit
from autotune.learn.options import FitOptions
