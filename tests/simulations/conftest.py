import pytest

RUNS = "run,suite,box_Mpc_h,h,Omega_m,Omega_b,sigma8\n"


@pytest.fixture(scope="session")
def as_a_users(root):
    """Writes some of FLAMINGO's runs under new names, as a user's suite with gas and stars inside R500c alone."""

    def rows(name, run):
        lines = (root / "cobaya_ksz/data/flamingo" / name).read_text().splitlines()
        return [line.split(",")[1:] for line in lines if line.startswith(f"{run},")]

    def write(folder, runs):
        tables = {
            "runs": RUNS,
            "suppression": "run,z,k_h_per_Mpc,R\n",
            "fractions": "run,z,aperture,log10_M_Msun,f_gas,f_star,f_baryon\n",
        }
        for name, run in runs.items():
            tables["runs"] += f"{name},Mine,681,0.681,0.306,0.0486,0.807\n"
            for row in rows("response.csv", run):
                tables["suppression"] += ",".join([name, *row]) + "\n"
            for z, mass, aperture, baryons, stars in rows("baryon_fractions.csv", run):
                if aperture == "500c":
                    tables["fractions"] += (
                        f"{name},{z},500c,{mass},{float(baryons) - float(stars):.6f},{stars},\n"
                    )
        folder.mkdir(exist_ok=True)
        for name, text in tables.items():
            (folder / f"{name}.csv").write_text(text)
        return folder

    return write


@pytest.fixture
def folder(as_a_users, tmp_path):
    return as_a_users(tmp_path / "mine", {"weak": "fgas+2sigma", "strong": "fgas-8sigma"})
