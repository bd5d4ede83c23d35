from hypothesis import HealthCheck, settings

# Seeded, and untimed: a first example may have to compile a kernel.
settings.register_profile(
    "nanlearn", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("nanlearn")
