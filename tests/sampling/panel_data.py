"""Synthetic panel data: several rows per user, with regions, weights and two targets."""

import numpy as np
import pandas as pd


def make_panel(n_users=600, seed=0):
    """Return the features a, b and c, and the columns user, region, amount, late and weight."""
    rng = np.random.default_rng(seed)
    rows_per_user = np.ceil(rng.lognormal(2, 0.8, n_users)).astype(int)
    user = rng.permutation(np.repeat(np.arange(n_users), rows_per_user))
    user_means = rng.normal(size=(n_users, 3))
    X = pd.DataFrame(user_means[user] + rng.normal(size=(len(user), 3)), columns=list("abc"))
    amount = X.a + X.b * X.c / 2 + rng.normal(size=n_users)[user] + rng.normal(size=len(user))
    regions = rng.choice(["north", "south", "east", "isle"], n_users, p=[0.5, 0.3, 0.18, 0.02])
    return X.assign(
        user=user,
        region=regions[user],
        amount=amount,
        late=amount > 1.5,
        weight=np.exp(X.a / 2 + rng.normal(size=len(user)) / 2),
    )
