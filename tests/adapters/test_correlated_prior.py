"""Cobaya gives each parameter a prior of its own. The correlations of `default` must reach it all the same."""

import numpy as np
import pytest
from cobaya import get_model
from scipy.stats import multivariate_normal

from cobaya_ksz import load_model

PRIOR = load_model("default").prior
FLAT = {"prior": [-20, 20], "ref": 0}
SAME = [
    {"prior": {"dist": "norm", "loc": each.mean, "scale": each.sigma}, "proposal": 0.3}
    for each in load_model("default").suppression_parameters
]


def ln_density(theta, among):
    if not len(among):
        return np.zeros(len(theta))
    return multivariate_normal(PRIOR.mean[among], PRIOR.covariance[np.ix_(among, among)]).logpdf(
        theta[:, among]
    )


@pytest.mark.parametrize(
    "overrides",
    [{}, {9: 0.1}, {0: FLAT, 3: FLAT, 9: 0.1}, dict.fromkeys(range(15), FLAT), {0: SAME[0], 3: SAME[3]}],
    ids=["none", "one fixed", "two flat", "all flat", "the same priors again"],
)
def test_the_prior_is_the_joint_one_given_what_the_user_overrides(overrides, make_info, centre):
    start = centre(get_model(make_info()))
    model = get_model(make_info(params={PRIOR.names[i]: value for i, value in overrides.items()}))
    theta = np.random.default_rng(0).multivariate_normal(PRIOR.mean, PRIOR.covariance / 4, 4)
    if overrides.get(9) == 0.1:
        theta[:, 9] = overrides[9]
    ln_prior = []
    for row in theta:
        point = start | dict(zip(PRIOR.names, row, strict=True))
        result = model.logposterior([point[name] for name in model.prior.params], as_dict=True)
        ln_prior.append(
            result["logpost"] + (result["derived"]["ksz_chi2"] + result["derived"]["ksz_galaxy_chi2"]) / 2
        )
    replaced = [index for index, value in overrides.items() if value in (FLAT, 0.1)]
    expected = ln_density(theta, range(15)) - ln_density(theta, replaced)
    assert np.diff(ln_prior) == pytest.approx(np.diff(expected), abs=1e-6)
