"""The names of the files that a linkage is saved to."""

from lcformula.files.ownership import REPORT_NAME

LINKS, REVIEW, CLUSTERS = "links.csv", "review.csv", "clusters.csv"
RULINGS, CHANGES, DRAWS, MODEL = "rulings.csv", "changes.csv", "draws.csv", "model.json"
TABLES = (LINKS, REVIEW, CLUSTERS, RULINGS, CHANGES, DRAWS)
OUTPUTS = (*TABLES, MODEL, REPORT_NAME)
