"""Who receives R is judged by what is read in the first evaluation."""

import logging

import pytest
from cobaya import Theory, get_model
from cobaya.log import LoggedError

SPECTRUM = {"z": [0.5], "k_max": 2}
VELOCITY = ("delta_tot", "v_newtonian_cdm")


class Projection(Theory):
    """Asks for P(k) only once it is asked itself, as the wrappers of CCL do."""

    def must_provide(self, **_):
        return {"Pk_grid": dict(SPECTRUM)}

    def calculate(self, state, want_derived=True, **_):
        state["projected"] = self.provider.get_Pk_grid()

    def get_projected(self):
        return self.current_state["projected"]


def reading(read, **requires):
    def logp(_self):
        read(_self.provider)
        return 0.0

    return {"external": logp, "requires": requires}


def firecrown(**requires):
    """It asks for both spectra, and builds its own from the linear one."""

    def read(provider):
        provider.get_Pk_grid(nonlinear=False)
        if requires:
            provider.get_baryon_suppression(1.0, 0.5)

    return reading(read, Pk_grid=SPECTRUM | {"nonlinear": [False, True]}, **requires)


def test_the_log_says_who_read_R(make_info, centre, caplog):
    info = make_info("camb")
    info["theory"]["projection"] = Projection
    info["likelihood"] |= {
        "indirect": reading(lambda provider: provider.get_projected(), projected=None),
        "second": reading(lambda provider: provider.get_Pk_grid(), Pk_grid=SPECTRUM),
        "bypassing": firecrown(),
        "mended": firecrown(baryon_suppression=None),
        "rsd": reading(
            lambda provider: provider.get_Pk_grid(VELOCITY), Pk_grid=SPECTRUM | {"vars_pairs": [VELOCITY]}
        ),
        "bao": reading(lambda provider: provider.get_Hubble(0.5), Hubble={"z": [0.5]}),
    }
    model = get_model(info)
    with caplog.at_level(logging.INFO):
        model.logposterior(centre(model))
        model.logposterior(centre(model), cached=False)
    assert caplog.text.count("receive R: indirect, second, mended.") == 1
    assert "read no non-linear P(k): bypassing, rsd, bao." in caplog.text
    assert f"does not multiply these spectra: [{VELOCITY}]" in caplog.text
    assert not any("check_cache_and_compute" in vars(each) for each in model.components)


@pytest.mark.parametrize(
    "likelihood",
    [
        firecrown(),
        reading(
            lambda provider: provider.get_Pk_grid(("delta_cdm", "delta_cdm")),
            Pk_grid=SPECTRUM | {"vars_pairs": [("delta_cdm", "delta_cdm")]},
        ),
    ],
    ids=["reads the linear one", "reads a part of matter"],
)
def test_a_run_stops_if_R_reaches_nobody_who_asked(likelihood, make_info, centre):
    info = make_info("camb")
    info["likelihood"]["shear"] = likelihood
    model = get_model(info)
    for _ in range(2):
        with pytest.raises(LoggedError, match="No likelihood receives R: shear .*get_baryon_suppression"):
            model.logposterior(centre(model))


def test_a_likelihood_that_rejects_the_first_point_is_judged_at_the_next(make_info, centre, caplog):
    def shear(_self, amplitude):
        return -_self.provider.get_Pk_grid()[2][0, -1] if amplitude > 0 else -float("inf")

    info = make_info("camb", params={"amplitude": {"prior": [-1, 1], "ref": -0.5}})
    info["likelihood"]["shear"] = {"external": shear, "requires": {"Pk_grid": SPECTRUM}}
    model = get_model(info)
    with caplog.at_level(logging.INFO):
        model.logposterior(centre(model))
        assert "receive R" not in caplog.text
        model.logposterior(centre(model) | {"amplitude": 0.5})
    assert "receive R: shear." in caplog.text
