//! Intervals for the estimates of normals that can be fitted only whole, and so cannot be profiled.

use crate::fit::Estimates;
use crate::math::special::{chi2_isf, normal_quantile, t_isf};
use crate::model::{Arg, Gaussian, Model, Part};

/// What an estimate is, which decides its law.
#[derive(Clone, Copy)]
enum Role {
    /// With the covariance fitted too, or known.
    Mean {
        is_studentised: bool,
    },
    /// Each with the rows' degrees of freedom.
    Sigma(f64),
    Correlation(f64),
    /// Any in a mixture.
    Mixed,
}

fn is_whole_only(gaussian: &Gaussian) -> bool {
    gaussian.is_wide() || gaussian.shrink.is_some()
}

fn roles(model: &Model, estimates: &Estimates) -> Vec<Option<Role>> {
    let mut roles = vec![None; model.parameters.len()];
    for factor in model.root.factors() {
        let mut is_needed = false;
        factor.walk(&mut |part| is_needed |= matches!(part, Part::Gaussian(own) if is_whole_only(own) && own.corr.iter().any(|arg| arg.as_param().is_some())));
        let mut give =
            |args: &[Arg], role| args.iter().flat_map(Arg::params).for_each(|i| roles[i] = Some(role));
        match factor {
            Part::Gaussian(own) if is_needed => {
                let freedom = estimates.size - f64::from(own.mu[0].as_param().is_some());
                give(&own.mu, Role::Mean { is_studentised: true });
                give(&own.sigma, Role::Sigma(freedom));
                give(&own.corr, Role::Correlation(freedom));
            }
            Part::Gaussian(own) if own.is_wide() && estimates.inflation.is_empty() => {
                let whole = super::Whole::of(model, own, &estimates.at_bound);
                give(if whole.is_some() { &own.mu } else { &[] }, Role::Mean { is_studentised: false });
            }
            Part::Mixture(mixture) if is_needed => {
                let params = factor.args().into_iter().flat_map(Arg::params);
                params.chain(mixture.shares()).for_each(|i| roles[i] = Some(Role::Mixed));
            }
            _ => {}
        }
    }
    roles
}

/// For each of `params` that is such an estimate: the ends that the truth lies below and above with the chances
/// in `tails`, and the name of the method. A shrunken correlation's are those of the rows' own.
pub fn moment_intervals(
    model: &Model,
    estimates: &Estimates,
    params: &[usize],
    tails: [f64; 2],
) -> Vec<Option<([f64; 2], &'static str)>> {
    let (roles, n) = (roles(model, estimates), estimates.size);
    if params.iter().all(|&i| roles[i].is_none()) {
        return vec![None; params.len()];
    }
    // The chance that the truth lies below each end.
    let levels = [tails[0], 1.0 - tails[1]];
    let (z, t) = (levels.map(normal_quantile), levels.map(|level| t_isf(1.0 - level, n - 1.0)));
    let of = |&i: &usize| {
        let (value, error, parameter) = (estimates.values[i], estimates.error(i), &model.parameters[i]);
        let (ends, method) = match roles[i]? {
            Role::Mean { is_studentised: true } => {
                (t.map(|t| value + t * error * (n / (n - 1.0)).sqrt()), "exact")
            }
            Role::Mean { is_studentised: false } => (z.map(|z| value + z * error), "exact"),
            Role::Sigma(freedom) => {
                (levels.map(|level| value * (n / chi2_isf(level, freedom)).sqrt()), "exact")
            }
            Role::Correlation(freedom) => {
                let r = (value / (1.0 - estimates.uncertainty.shrinkage(i))).clamp(-1.0, 1.0);
                let centre = 0.5 * (pxfm::f_log1p(r) - pxfm::f_log1p(-r)) - r / (2.0 * freedom);
                (
                    z.map(|z| 1.0 - 2.0 / (1.0 + pxfm::f_exp(2.0 * (centre + z / (freedom - 2.0).sqrt())))),
                    "fisher",
                )
            }
            Role::Mixed => (z.map(|z| value + z * error), "wald"),
        };
        // An end that the rows cannot set is that of the range.
        Some(([ends[0].max(parameter.lower), ends[1].min(parameter.upper)], method))
    };
    params.iter().map(of).collect()
}
