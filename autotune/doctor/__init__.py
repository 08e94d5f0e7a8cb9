"""What this machine can run, what it lacks, and whether the built-in kernels are right on it."""

from autotune.doctor.findings import Checkup, checkup
from autotune.doctor.kernel_checks import Selftest, selftest
