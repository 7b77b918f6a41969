"""A posterior as text, and as a getdist chain."""

from pathlib import Path

import numpy as np

from cobaya_ksz.inference.posterior import Posterior

CHAIN_SUFFIXES = (".txt", ".paramnames", ".ranges", ".properties.ini")


def describe(posterior: Posterior) -> str:
    summary, draws = posterior.summary(), posterior.draws
    lines = [
        f"R = P / P_DMO at z = {summary['z']:.2f}, from {posterior.analysis.model.description}.",
        "",
        "  k [h/Mpc]   posterior          prior",
    ]
    columns = (summary[key] for key in ("k_h_per_Mpc", "R", "R_sigma", "prior_R", "prior_R_sigma"))
    lines += [
        "  {:<9g}   {:.3f} +- {:.3f}     {:.3f} +- {:.3f}".format(*row) for row in zip(*columns, strict=True)
    ]
    significance = np.sqrt(max(summary["chi2_null"] - summary["chi2"], 0))
    lines += [
        "",
        f"Best fit: chi2 = {summary['chi2']:.1f} for {summary['n_data']} points (p = {summary['p_value']:.2g}). "
        f"No signal: chi2 = {summary['chi2_null']:.1f}. Signal-to-noise: {significance:.1f}.",
    ]
    for part in summary.get("bins", []):
        lines.append(
            f"  {part['file']} (z = {part['z']:.2f}): chi2 = {part['chi2']:.1f} for {part['n_data']} points "
            f"(p = {part['p_value']:.2g})"
        )
    if "agreement_p_value" in summary:
        lines.append(f"Agreement of the samples on one feedback: p = {summary['agreement_p_value']:.2g}.")
    lines += [
        f"Beyond FLAMINGO's runs: {summary['beyond_simulations']:.0%} of the posterior.",
        f"Converged: about {draws.effective_samples:.0f} effective samples, R-1 = {draws.r_minus_1:.3f}.",
    ]
    return "\n".join(lines)


def write_chain(posterior: Posterior, prefix: Path) -> None:
    """The files of `CHAIN_SUFFIXES`, which `getdist.loadMCSamples(prefix)` reads."""
    parameters, draws = posterior.analysis.parameters, posterior.draws
    theta, problem = posterior.samples, posterior.prediction.problem
    minus_log_prior = (
        sum((column - p.mean) ** 2 / p.sigma**2 for column, p in zip(theta.T, parameters, strict=True)) / 2
    )
    chi2 = np.concatenate(
        [
            np.sum(problem.residuals(rows).data ** 2, axis=1)
            for rows in np.array_split(theta, -(-len(theta) // 256))
        ]
    )
    derived = [*posterior.summary_R[:, [1, 3]].T, chi2]
    table = np.column_stack([np.ones(len(theta)), draws.chi2 / 2 + minus_log_prior, theta, *derived])
    names = [f"{parameter.name}\t{parameter.latex}" for parameter in parameters]
    names += [rf"ksz_R_k{k}*" + "\t" + rf"R({k}\,h/\mathrm{{Mpc}})" for k in (1, 5)] + ["chi2*\t\\chi^2"]
    ranges = [f"{p.name} {p.low!r} {p.high!r}" for p in parameters if np.isfinite([p.low, p.high]).all()]
    np.savetxt(f"{prefix}.txt", table, fmt="%.8e")
    properties = ["burn_removed = T", "sampler = uncorrelated"]
    for suffix, lines in zip(CHAIN_SUFFIXES[1:], (names, ranges, properties), strict=True):
        Path(f"{prefix}{suffix}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
