"""Engines hold the records and compare their pairs: on this machine's threads, or on Spark.

``interface`` says what an engine does. ``local`` and ``spark`` are the two engines, each with a
``_cache`` module for the work that it reuses and a ``_pairs`` module for the pairs of one plan.
Only the modules whose names begin with ``spark`` import pyspark.
"""
