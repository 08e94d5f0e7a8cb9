from tests.scripted import clock, medians, no_waiting_for_the_disk, run, runner, scripted_monitor  # noqa: F401
