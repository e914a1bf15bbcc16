"""Table 1 of Xu et al. (2019): six models on each of the two hospital tables."""

import lcformula as lcf

# In each table, these are the fields that the paper lets depend on each other.
DEPENDENT_FIELDS = {
    "hospital_ssn": ["zip", "tel", "middle_initial", "last_name"],
    "hospital_lnfn": ["ssn", "tel", "zip"],
}

for name, fields in DEPENDENT_FIELDS.items():
    log_linear = f"(({' + '.join(fields)})**2 | M)"
    random_effect = f"(re({', '.join(fields)}) | M)"
    # FS is Fellegi and Sunter's independence, and FM adds the finite mixture of point masses.
    formulas = {
        "FS": "1",
        "FSFM": "fm()",
        "LL": log_linear,
        "LLFM": f"{log_linear} + fm()",
        "GRE": random_effect,
        "GREFM": f"{random_effect} + fm()",
    }
    dataset = lcf.datasets.load(name)
    fits = {
        model: lcf.lca(formula, dataset.data, freq_weights="count").fit()
        for model, formula in formulas.items()
    }
    print(f"\n{name}: the reviewers' prevalence is {dataset.prevalence}\n")
    print(lcf.compare(fits).summary(expected=False))
