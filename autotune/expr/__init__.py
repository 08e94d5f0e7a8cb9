"""The expression language of `requires`, derived features and incumbents."""

from autotune.expr.evaluation import compile_expr, evaluate
from autotune.expr.folding import fold, fold_versions
from autotune.expr.kinds import Kind, check, kind_of, outcomes
from autotune.expr.syntax import TOOLCHAIN, Expr, is_name, parse
from autotune.expr.values import INT_MAX, INT_MIN, Value, Version
