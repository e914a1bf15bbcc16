"""How often ``select`` is right: ``python -m tests.benchmarks.selection``."""

import numpy as np

import lcformula as lcf


def scenario(rng):
    fields = rng.integers(5, 8)
    prevalence = rng.choice([0.1, 0.3, 0.5, 0.8])
    return lcf.Scenario(prevalence, rng.uniform(0.6, 0.95, fields), rng.uniform(0.03, 0.3, fields))


def independent_table(seed):
    rng = np.random.default_rng(seed)
    return scenario(rng).simulate(int(rng.choice([5000, 50_000, 500_000])), seed=seed, counts=True)


def planted_table(seed):
    """200,000 pairs with two interactions of log odds ratio 2, each in a class drawn by lot."""
    rng = np.random.default_rng(seed)
    table, terms = scenario(rng).expected(1), []
    for (first, second), klass in zip(
        [("y1", "y2"), ("y3", "y4")], rng.integers(0, 2, 2), strict=True
    ):
        column = ("nonmatches", "matches")[klass]
        tilted = table[column] * np.exp(table[first] == table[second])
        table[column] = tilted * table[column].sum() / tilted.sum()
        terms.append(f"{first}:{second} | M=={klass}")
    counts = rng.multinomial(200_000, table["matches"] + table["nonmatches"])
    return table.iloc[:, :-3].assign(count=counts), terms


def selected(table):
    return lcf.select(lcf.lca("1", table, freq_weights="count")).model.formula


if __name__ == "__main__":
    print("nothing added:", np.mean([selected(independent_table(s)) == "1" for s in range(400)]))
    found = [(selected(table), terms) for table, terms in map(planted_table, range(200))]
    print(
        "both terms found:", np.mean([all(t in formula for t in terms) for formula, terms in found])
    )
