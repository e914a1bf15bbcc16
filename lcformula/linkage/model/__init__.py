"""The model of a linkage: how it is fitted, and the scores that it gives.

Pairs of records are counted by *pattern*, their levels of agreement on all fields (``pair_table``).
A mixture gives each pattern a probability among strangers, among any subclasses of non-matches, and
among matches (``pair_mixture``), and ``scoring`` turns those into likelihood ratios. The few pairs
that could be matches are also held one by one, as a ``graph``, so that their records can compete.

Four modules fit the mixture, each by calling the ones before it:

- ``training`` runs EM for one mixture on one set of compared pairs.
- ``attempts`` holds the result of one such run, and says whether it passes the ``checks``.
- ``routes`` makes further attempts under other assumptions, and keeps the best.
- ``linkage.learning`` alternates attempts with blocking, and ends with a ``linkage_model``.

A field is given by its place in the schema, and a *stratum* is a pair of files. Arrays of expected
counts have the shape (components, patterns), with the strangers first and the matches last.
"""
