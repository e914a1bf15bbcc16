"""From scored pairs to people.

``competition`` lets the records of different files compete for partners, and ``merging`` and
``clustering`` gather records into clusters. ``scored_pairs`` applies both to a set of pairs,
``cutoffs`` chooses the thresholds, and ``decision`` holds the links that follow.

Throughout, a record's *key* is the 64-bit number that identifies it, its *source* is the number of
its file, and its *place* is its index in the arrays at hand.
"""
