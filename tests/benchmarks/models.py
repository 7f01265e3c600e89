"""Three-point functions and formulas compared with peer packages. The requirements are those of engines.py."""

from dataclasses import replace

import corrfitter
import gvar
import lsqfit
import numpy as np

import corecalc
from corecalc.analysis.opening import open_pipeline
from corecalc.config import expressions
from corecalc.dashboard.state import edits
from corecalc.inference.fitting import bootstrap, sampler
from corecalc.runtime.threads import limit_blas_threads
from corecalc.synthetic import CHARGE_MOCK, EXAMPLES
from tests.benchmarks.engines import get_last_snapshot, open_reference
from tests.benchmarks.timing import SHARED_DIR, measure_best_time, start_table

REFIT_COUNT = 15


def time_corrfitter_refit(fit):
    """Return corrfitter's seconds per bootstrap refit of `fit`, the reference `etas-ds-current`."""
    data = gvar.dataset.avg_data(corrfitter.read_dataset(str(SHARED_DIR / "data/etas-Ds.h5")))
    light = {"a": "etas:a", "dE": "etas:dE"}
    heavy = {"a": ("Ds:a", "Ds:ao"), "dE": ("Ds:dE", "Ds:dEo")}
    models = [
        corrfitter.Corr2("etas", tp=64, tmin=5, b=light["a"], **light),
        corrfitter.Corr2("Ds", tp=64, tmin=5, b=heavy["a"], s=(1, -1), **heavy),
        *(
            corrfitter.Corr3(
                f"3ptT{T}",
                T=T,
                tmin=5,
                a=light["a"],
                dEa=light["dE"],
                b=heavy["a"],
                dEb=heavy["dE"],
                sb=(1, -1),
                Vnn="Vnn",
                Vno="Vno",
            )
            for T in (15, 16)
        ),
    ]
    parameters, prior = fit.problem.parameters, gvar.BufferDict()
    for key in ("etas.a", "etas.dE", "Ds.a", "Ds.ao", "Ds.dE", "Ds.dEo"):
        indices = [a for a, parameter in enumerate(parameters.quantities) if parameter.prior_key == key]
        prior[f"log({key.replace('.', ':')})"] = gvar.gvar(parameters.centre[indices], parameters.width[indices])
    prior["Vnn"], prior["Vno"] = (gvar.gvar(np.zeros((4, 4)), np.ones((4, 4))) for _ in range(2))
    central = corrfitter.CorrFitter(models=models).lsqfit(data=data, prior=prior, svdcut=8e-5)
    # corrfitter folds the two-point functions differently, so the fits agree only approximately.
    assert central.dof == fit.dof
    assert abs(central.p["Vnn"][0, 0].mean - fit.value("V_00")[0]) < 5e-4
    return measure_best_time(lambda: list(central.bootstrapped_fit_iter(REFIT_COUNT)), 1)[0] / REFIT_COUNT


def time_lsqfit_refit(fit):
    """Return lsqfit's seconds per refit of the formula `fit`, with the prior centres and the data resampled."""
    model, points, parameters = fit.problem.model, fit.problem.points, fit.problem.parameters
    variables = {name: column[points.columns] for name, column in model.variables.columns.items()}
    code, rng = compile(expressions.to_python(model.settings.y, "p"), "formula", "eval"), np.random.default_rng(0)
    covariance = fit.factor * points.covariance.regulated_matrix
    is_diagonal = np.count_nonzero(covariance) == len(covariance)
    noise = gvar.gvar(0 * points.mean, np.sqrt(np.diag(covariance)) if is_diagonal else covariance)

    def evaluate_formula(x):
        return eval(code, {"np": np, "p": dict(zip(parameters.names, x)) | variables})

    def refit_replica():
        prior = gvar.gvar(rng.normal(parameters.centre, parameters.width), parameters.width)
        data = points.mean + gvar.sample(noise) + noise
        return lsqfit.nonlinear_fit(data=data, fcn=evaluate_formula, prior=prior, p0=fit.x)

    return measure_best_time(lambda: [refit_replica() for _ in range(4 * REFIT_COUNT)], 1)[0] / (4 * REFIT_COUNT)


def benchmark_three_point():
    print_row = start_table("Three-point functions", "Work", "`etas-ds-current`", "Eight separations")
    pipeline, data = open_reference("etas-ds-current"), replace(CHARGE_MOCK, separations=tuple(range(5, 13))).draw(7)
    keys = [(SHARED_DIR / "data/etas-Ds.h5", ["3ptT15", "3ptT16"]), (data, list(data)[1:])]
    pipelines = [
        pipeline,
        open_pipeline(data, {"three_point": keys[1][1], "states": 4, "margin": 1, "window": (1, 19)}),
    ]
    refit = time_corrfitter_refit(pipeline.fit)
    rates = [
        4000 / measure_best_time(lambda p=p: get_last_snapshot(bootstrap.iter_bootstrap(p.fit)))[0] for p in pipelines
    ]
    print_row(
        "Bootstrap refits a second",
        f"{rates[0]:,.0f}, or {rates[0] * refit:,.0f} times corrfitter's",
        f"{rates[1]:,.0f}",
    )
    chains = [measure_best_time(lambda p=p: get_last_snapshot(sampler.iter_chains(p.fit)), 1)[0] for p in pipelines]
    print_row(
        "Metropolis, converged", f"{chains[0]:.1f} s, or {chains[0] / refit:.0f} of its refits", f"{chains[1]:.1f} s"
    )
    averages = [
        measure_best_time(lambda case=case: corecalc.average(case[0], three_point=case[1]).estimate)[0] for case in keys
    ]
    print_row("The default average", *(f"{seconds:.2f} s" for seconds in averages))
    edit_times = [
        measure_best_time(lambda p=p: p.with_settings(edits.with_cut(p, "margin", 3)).fit.estimate, 1)[0]
        for p in pipelines
    ]
    print_row("A moved margin, to the new fit", *(f"{1e3 * seconds:.0f} ms" for seconds in edit_times))


def benchmark_formulas():
    print_row = start_table(
        "Formulas", "Problem", "First fit with automatic priors", "Refits a second", "Ratio to lsqfit"
    )
    thermal = {"formula": "A * cosh(E * (t - 24)) + B * cosh(F * (t - 24))", "window": (4, 24)}
    problems = {name: open_reference(name) for name in ("continuum", "nist/gauss1", "nist/thurber", "nist/roszman1")}
    for name, pipeline in {**problems, "two cosh": open_pipeline(EXAMPLES["pion"].draw(1), thermal)}.items():
        auto_settings = pipeline.settings.edit(prior={})
        first, _ = measure_best_time(lambda p=pipeline, s=auto_settings: type(p)(s, p.dataset).fit.estimate)
        rate = 4000 / measure_best_time(lambda p=pipeline: get_last_snapshot(bootstrap.iter_bootstrap(p.fit)))[0]
        normal = pipeline.with_settings(auto_settings) if pipeline.fit.problem.parameters.is_log.any() else pipeline
        print_row(name, f"{1e3 * first:.0f} ms", f"{rate:,.0f}", f"{rate * time_lsqfit_refit(normal.fit):,.0f}×")


if __name__ == "__main__":
    with limit_blas_threads():
        benchmark_three_point()
        benchmark_formulas()
